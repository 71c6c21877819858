//! NVIDIA's management library, which knows what OpenCL does not: free memory, and which cards exist.

use nvml_wrapper::Nvml;
use voxelmill_core::host::PerProcess;

use crate::catalogue::PciAddress;

fn library() -> Option<&'static Nvml> {
    static LIBRARY: PerProcess<Option<Nvml>> = PerProcess::new(|| Nvml::init().ok());
    LIBRARY.get().as_ref()
}

pub fn free_memory(uuid: Option<[u8; 16]>, pci: Option<PciAddress>) -> Option<usize> {
    let nvml = library()?;
    let by_uuid = uuid.and_then(|uuid| {
        let hex = format!("{:032x}", u128::from_be_bytes(uuid));
        let dashed = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        ["GPU", "MIG"].iter().find_map(|kind| nvml.device_by_uuid(format!("{kind}-{dashed}")).ok())
    });
    let card = by_uuid.or_else(|| {
        let PciAddress { domain, bus, device } = pci?;
        nvml.device_by_pci_bus_id(format!("{domain:08x}:{bus:02x}:{device:02x}.0")).ok()
    })?;
    card.memory_info().ok().map(|memory| memory.free as usize)
}

pub fn card_names() -> Vec<String> {
    let Some(nvml) = library() else { return Vec::new() };
    let indices = 0..nvml.device_count().unwrap_or(0);
    indices
        .filter_map(|index| nvml.device_by_index(index).and_then(|card| card.name()).ok())
        .collect()
}
