//! Where a program's time on the device goes, kernel by kernel.

use crate::abi::Source;
use crate::device::{Request, lock};
use crate::launch::Call;
use crate::{Argument, Device, Result};
use kernel_dsl_sim::timing::{self, Chip};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

/// The launches and the time of each kernel. It displays as a table, the slowest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// By the kernel's name: its launches, and their microseconds in all.
    pub kernels: BTreeMap<String, (u64, f64)>,
}

impl Profile {
    /// The time of every launch.
    pub fn microseconds(&self) -> f64 {
        self.kernels.values().map(|&(_, time)| time).sum()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows: Vec<_> = self.kernels.iter().collect();
        rows.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
        write!(f, "  share  launches  µs each  kernel")?;
        rows.into_iter().try_for_each(|(name, &(launches, time))| {
            let (share, each) = (100.0 * time / self.microseconds(), time / launches as f64);
            write!(f, "\n{share:6.1}%  {launches:8}  {each:7.1}  {name}")
        })
    }
}

/// What a device and its clones share while they are profiled.
#[derive(Default)]
pub(crate) struct Recorder {
    is_on: AtomicBool,
    profile: Mutex<Profile>,
    /// Modelled times by code, and by the arguments and the integers that they point to. The layers
    /// of a network repeat the same few launches.
    known: Mutex<HashMap<(u64, Vec<u8>), f64>>,
}

impl Device {
    /// Runs `work`, and adds the time of each launch that it makes here to `profile`.
    ///
    /// The simulator models each launch, with the integer tensors that it really has; it adds nothing
    /// for a chip without a timing model. A GPU measures each launch, and so waits for each.
    ///
    /// ```
    /// # use kernel_dsl::{Profile, prelude::*};
    /// #[gemm_kernel(target = gfx942, tile(N = 1024))]
    /// fn double<N>(x: &mut Tensor<f32, (N,)>) {
    ///     x.store(x.load() * 2.0);
    /// }
    ///
    /// let (gpu, mut profile) = (Device::simulator(Target::Gfx942), Profile::default());
    /// let mut x = gpu.zeros([5000])?;
    /// gpu.profile(&mut profile, || (0..3).try_for_each(|_| double::launch(&gpu, &mut x)))?;
    /// let once = double::kernel().model(Target::Gfx942, &"N=5000".parse()?)?.microseconds;
    /// assert_eq!(profile.kernels["double"], (3, 3.0 * once));
    /// # Ok::<(), kernel_dsl::Error>(())
    /// ```
    pub fn profile<T>(&self, profile: &mut Profile, work: impl FnOnce() -> T) -> T {
        let recorder = &self.recorder;
        let was_on = recorder.is_on.swap(true, Ordering::Relaxed);
        std::mem::swap(profile, &mut lock(&recorder.profile));
        let result = work();
        std::mem::swap(profile, &mut lock(&recorder.profile));
        recorder.is_on.store(was_on, Ordering::Relaxed);
        result
    }
}

impl Call<'_> {
    /// Launches, and records the time if the device is being profiled.
    pub(crate) fn submit(
        &self,
        device: &Device,
        request: Request,
        arguments: &[Argument],
    ) -> Result<()> {
        let recorder = &device.recorder;
        if !recorder.is_on.load(Ordering::Relaxed) {
            return device.launch(request);
        }
        let microseconds = if device.is_simulator() {
            let Ok(chip) = Chip::of(self.build.code.arch()?) else { return device.launch(request) };
            let modelled = self.modelled(recorder, &chip, arguments)?;
            device.launch(request)?;
            modelled
        } else {
            // Assembling takes far longer than a launch.
            self.build.code.object()?;
            device.time(|| device.launch(request))?.as_secs_f64() * 1e6
        };
        let mut profile = lock(&recorder.profile);
        let (launches, time) = profile.kernels.entry(self.ir.name.clone()).or_default();
        (*launches, *time) = (*launches + 1, *time + microseconds);
        Ok(())
    }

    fn modelled(&self, recorder: &Recorder, chip: &Chip, arguments: &[Argument]) -> Result<f64> {
        let (mut capture, sizes, sources) = self.outline()?;
        let steering = crate::steering::find(self.ir, &self.extents);
        let mut inputs = capture.launch.kernarg.clone();
        for (buffer, source) in capture.buffers.iter_mut().zip(sources) {
            if let Source::Pointer(tensor) = source
                && let (true, Argument::Tensor(contents)) =
                    (steering.contains_key(tensor), arguments[tensor.0])
            {
                buffer.data = contents.read_span()?;
                inputs.extend(&buffer.data);
            }
        }
        let key = (self.build.code.id, inputs);
        if let Some(&known) = lock(&recorder.known).get(&key) {
            return Ok(known);
        }
        let buffers = timing::Buffer::of(&capture, &sizes);
        let time = timing::model(self.build.code.program()?, &capture.launch, &buffers, chip)?
            .microseconds;
        lock(&recorder.known).insert(key, time);
        Ok(time)
    }
}
