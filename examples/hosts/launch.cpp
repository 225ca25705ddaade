// Launches the matmul that `kernel-dsl export` wrote, on two bf16 matrices of ones.
//
//   g++ -D__HIP_PLATFORM_AMD__ -I. -I/opt/rocm/include launch.cpp -L/opt/rocm/lib -lamdhip64
//   ./a.out matmul.gfx942.hsaco

#include "matmul.gfx942.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <hip/hip_runtime_api.h>
#include <iterator>
#include <vector>

static void check(hipError_t code) {
    if (code == hipSuccess) return;
    std::fprintf(stderr, "%s\n", hipGetErrorString(code));
    std::exit(1);
}

static void *ones(size_t count) {
    std::vector<uint16_t> host(count, 0x3f80);
    void *device;
    check(hipMalloc(&device, 2 * count));
    check(hipMemcpyAsync(device, host.data(), 2 * count, hipMemcpyHostToDevice, nullptr));
    check(hipDeviceSynchronize());
    return device;
}

int main(int argc, char **argv) {
    std::ifstream file(argc > 1 ? argv[1] : "", std::ios::binary);
    if (!file) return std::fprintf(stderr, "give the path of matmul.gfx942.hsaco\n"), 2;
    std::vector<char> code(std::istreambuf_iterator<char>(file), {});
    hipModule_t module;
    hipFunction_t function;
    check(hipModuleLoadData(&module, code.data()));
    check(hipModuleGetFunction(&function, module, matmul_gfx942_symbol));

    const uint64_t m = 70, n = 50, k = 96;
    matmul_gfx942_problem problem = {};
    problem.M_extent = m, problem.N_extent = n, problem.K_extent = k;
    problem.a_data = ones(m * k), problem.a_stride_M = k;
    problem.b_data = ones(n * k), problem.b_stride_N = k;
    problem.d_data = ones(m * n), problem.d_stride_M = n;
    matmul_gfx942_launch launch;
    if (const char *refusal = matmul_gfx942_prepare(&problem, &launch))
        return std::fprintf(stderr, "%s\n", refusal), 1;

    size_t size = sizeof launch.kernarg;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, launch.kernarg, HIP_LAUNCH_PARAM_BUFFER_SIZE,
                     &size, HIP_LAUNCH_PARAM_END};
    check(hipModuleLaunchKernel(function, launch.grid[0], launch.grid[1], launch.grid[2],
                                launch.block[0], 1, 1, 0, nullptr, nullptr, extra));

    uint16_t last[2] = {};
    const uint16_t *d = static_cast<uint16_t *>(problem.d_data);
    check(hipMemcpyAsync(&last[1], d + m * n - 1, 2, hipMemcpyDeviceToHost, nullptr));
    check(hipDeviceSynchronize());
    float value;
    memcpy(&value, last, sizeof value);
    std::printf("%.1f\n", value);
}
