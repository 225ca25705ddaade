//! Queues launches. Nothing here waits for the GPU or frees memory, so a HIP graph can record them.

use super::api::{self, Handle};
use super::{Finally, Hip};
use crate::Result;
use crate::code::Code;
use crate::device::{Pointee, Request, lock};
use crate::error::invalid;
use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::ptr;

/// What launches have loaded and allocated. It stays until the device is dropped.
#[derive(Default)]
pub(super) struct Resources {
    /// The module and function of each [`Code::id`] that has run.
    pub functions: BTreeMap<u64, (Handle, Handle)>,
    /// The address and size of the largest workspace so far for each use.
    workspaces: BTreeMap<WorkspaceUse, (u64, u64)>,
    /// Every workspace, the outgrown ones too: a queued launch or a graph may still write them.
    pub allocations: Vec<u64>,
}

/// Launches on one stream do not overlap, so they share workspaces. A graph may later run on any
/// stream, so it has its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WorkspaceUse {
    graph: Option<u64>,
    zeroed: bool,
    /// Among a launch's workspaces.
    index: usize,
}

impl Hip {
    pub fn launch(&self, Request { code, mut launch, pointers }: Request) -> Result<()> {
        let _current = self.select()?;
        // Held until the launch is queued, so that it follows the clearing of its workspace.
        let mut resources = lock(&self.resources);
        let function = match resources.functions.get(&code.id) {
            Some(&(_, function)) => function,
            None => self.load(code, &mut resources)?,
        };
        let mut index = 0;
        for pointer in &pointers {
            let address = match pointer.to {
                Pointee::Address(address) => address,
                Pointee::Workspace { bytes: 0, .. } => 0,
                Pointee::Workspace { bytes, zeroed } => {
                    index += 1;
                    let purpose = WorkspaceUse { graph: self.graph()?, zeroed, index };
                    self.workspace(purpose, bytes, &mut resources)?
                }
            };
            pointer.write(address, &mut launch);
        }
        let ([x, y, z], [width, height, depth]) = (launch.grid, launch.block);
        let mut size = launch.kernarg.len();
        let mut extra: [*mut c_void; 5] = [
            ptr::without_provenance_mut(api::PARAM_BUFFER_POINTER),
            launch.kernarg.as_mut_ptr().cast(),
            ptr::without_provenance_mut(api::PARAM_BUFFER_SIZE),
            (&raw mut size).cast(),
            ptr::without_provenance_mut(api::PARAM_END),
        ];
        let (api, lds, stream) = (self.api, launch.dynamic_lds, self.stream);
        let (none, extra) = (ptr::null_mut(), extra.as_mut_ptr());
        // SAFETY: HIP copies the arguments before it returns. They were checked against the buffers.
        unsafe {
            api.hipModuleLaunchKernel(
                function, x, y, z, width, height, depth, lds, stream, none, extra,
            )
        }
    }

    /// The id of the capture that is recording the stream, if one is.
    fn graph(&self) -> Result<Option<u64>> {
        let (mut status, mut id) = (0, 0);
        // SAFETY: both outlive the call.
        unsafe { self.api.hipStreamGetCaptureInfo(self.stream, &mut status, &mut id) }?;
        Ok((status != api::NOT_CAPTURING).then_some(id))
    }

    /// Lets this thread allocate while any stream is being captured, until the result is dropped.
    fn relax_capture(&self) -> Result<impl Drop + use<>> {
        let (api, mut mode) = (self.api, api::CAPTURE_RELAXED);
        // SAFETY: `mode` outlives each call. The second one puts the earlier mode back.
        unsafe {
            api.hipThreadExchangeStreamCaptureMode(&mut mode)?;
            Ok(Finally(move || drop(api.hipThreadExchangeStreamCaptureMode(&mut mode))))
        }
    }

    fn load(&self, code: &Code, resources: &mut Resources) -> Result<Handle> {
        let image = code.object()?;
        let name = CString::new(&*code.symbol).or_else(|_| invalid("a symbol cannot hold NUL"))?;
        let (mut module, mut function) = (Handle::NULL, Handle::NULL);
        let _relaxed = self.relax_capture()?;
        // SAFETY: `image` is a linked code object, which outlives the calls, as does `name`.
        unsafe {
            self.api.hipModuleLoadData(&mut module, image.as_ptr().cast())?;
            let found = self.api.hipModuleGetFunction(&mut function, module, name.as_ptr());
            found.inspect_err(|_| drop(self.api.hipModuleUnload(module)))?;
        }
        resources.functions.insert(code.id, (module, function));
        Ok(function)
    }

    fn workspace(
        &self,
        purpose: WorkspaceUse,
        bytes: u64,
        resources: &mut Resources,
    ) -> Result<u64> {
        if let Some(&(address, _)) = resources.workspaces.get(&purpose).filter(|old| old.1 >= bytes)
        {
            return Ok(address);
        }
        // Doubling keeps the outgrown ones to less than the size of the last.
        let (mut address, size) =
            (ptr::null_mut(), bytes.checked_next_power_of_two().unwrap_or(bytes));
        let _relaxed = self.relax_capture()?;
        // SAFETY: `address` outlives the call, and the fill covers exactly the new allocation.
        unsafe {
            self.api.hipMalloc(&mut address, size as usize)?;
            resources.allocations.push(address as u64);
            if purpose.zeroed {
                self.api.hipMemsetAsync(address, 0, size as usize, self.stream)?;
            }
        }
        resources.workspaces.insert(purpose, (address as u64, size));
        Ok(address as u64)
    }
}
