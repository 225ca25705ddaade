// Launches the matmul that `kernel-dsl export` wrote, on two bf16 matrices of ones.
//
//   g++ -D__HIP_PLATFORM_AMD__ -I. -I/opt/rocm/include launch.cpp -L/opt/rocm/lib -lamdhip64
//   ./a.out FOLDER

#include "matmul.gfx942.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <hip/hip_runtime_api.h>
#include <iterator>
#include <string>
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

// A real host would keep each member's function, and its workspaces, for later launches.
static hipFunction_t load(const std::string &folder, int member) {
    const std::string path = folder + "/" + matmul_gfx942_file(member);
    std::ifstream file(path, std::ios::binary);
    if (!file) std::fprintf(stderr, "cannot read %s\n", path.c_str()), std::exit(2);
    std::vector<char> code(std::istreambuf_iterator<char>(file), {});
    hipModule_t module;
    hipFunction_t function;
    check(hipModuleLoadData(&module, code.data()));
    check(hipModuleGetFunction(&function, module, matmul_gfx942_symbol));
    return function;
}

static void *zeros(size_t bytes) {
    void *device = nullptr;
    if (bytes == 0) return device;
    check(hipMalloc(&device, bytes));
    check(hipMemsetAsync(device, 0, bytes, nullptr));
    return device;
}

int main(int argc, char **argv) {
    const uint64_t m = 7, n = 50, k = 4096;
    matmul_gfx942_problem problem = {};
    problem.M_extent = m, problem.N_extent = n, problem.K_extent = k;
    problem.a_data = ones(m * k), problem.a_stride_M = k;
    problem.b_data = ones(n * k), problem.b_stride_N = k;
    problem.d_data = ones(m * n), problem.d_stride_M = n;
    const int member = matmul_gfx942_choose(&problem);
    matmul_gfx942_launch launch;
    if (const char *refusal = matmul_gfx942_prepare_member(member, &problem, &launch))
        return std::fprintf(stderr, "%s\n", refusal), 1;
    // Now that their sizes are known, the workspaces' addresses go into the arguments.
    problem.workspace0 = zeros(launch.workspace0_bytes);
    problem.workspace1 = zeros(launch.workspace1_bytes);
    matmul_gfx942_prepare_member(member, &problem, &launch);
    hipFunction_t function = load(argc > 1 ? argv[1] : ".", member);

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
    std::printf("%.1f from member %d\n", value, member);
}
