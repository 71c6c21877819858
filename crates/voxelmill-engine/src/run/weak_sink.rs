//! A weak reference to a sink. With a strong one, a thread that was abandoned in a driver would
//! keep the sink alive, and with it an unfinished file or the caller's buffer.

use std::any::Any;
use std::sync::{Arc, Weak};

use voxelmill_core::{Error, Layout, Region, Result, Sink, StridedArray, View};

use crate::device_memory::device_array::DeviceArray;

pub struct WeakSink {
    sink: Weak<dyn Sink>,
    layout: Layout,
}

impl WeakSink {
    pub fn of(sink: &Arc<dyn Sink>) -> Arc<dyn Sink> {
        // A queued kernel may still write to an array on the card, so that must stay alive.
        if (&**sink as &dyn Any).is::<DeviceArray>() {
            return sink.clone();
        }
        Arc::new(Self { sink: Arc::downgrade(sink), layout: sink.layout() })
    }

    fn target(&self) -> Result<Arc<dyn Sink>> {
        self.sink.upgrade().ok_or_else(|| Error::internal("a run wrote after its end"))
    }

    /// The array in host memory that `sink` refers to, if it is one.
    pub fn array_behind(sink: &dyn Any) -> Option<Arc<StridedArray>> {
        let sink: Arc<dyn Any + Send + Sync> = sink.downcast_ref::<Self>()?.sink.upgrade()?;
        sink.downcast().ok()
    }
}

impl Sink for WeakSink {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        self.target()?.write(region, pixels)
    }

    fn write_view(&self, region: &Region, pixels: View<'_>) -> Result<bool> {
        self.target()?.write_view(region, pixels)
    }

    fn holds(&self, region: &Region) -> bool {
        self.sink.upgrade().is_some_and(|sink| sink.holds(region))
    }

    fn prepare(&self, region: &Region) {
        self.sink.upgrade().inspect(|sink| sink.prepare(region));
    }
}
