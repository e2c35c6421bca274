//! Which virtual rows and factorizers are added to which real rows, as the kernels read it.

use super::arguments::RowLists;
use super::driver::{DeviceAllocator, Memory};
use super::layout::Layout;
use crate::{Error, Topology};

/// The links between one region of virtual rows or factorizers and its real region.
pub(super) struct Links {
    /// The index of each in [`Layout::regions`].
    pub(super) addend_region: usize,
    pub(super) real_region: usize,
    /// For each real row, the rows that are added to it, in summation order.
    pub(super) by_real_row: DeviceRowLists,
    /// For each row of the addend region, the real rows that it is added to.
    pub(super) by_addend_row: DeviceRowLists,
}

impl Links {
    /// One for each region that has a real region.
    pub(super) fn create_all(
        allocator: &mut DeviceAllocator<'_>,
        topology: &Topology,
        layout: &Layout,
    ) -> Result<Vec<Self>, Error> {
        let mut all_links = Vec::new();
        for (addend_region, region) in layout.regions.iter().enumerate() {
            let Some(real_region) = region.real_region else { continue };
            let mut pairs = layout.get_links(topology, region);
            let by_real_row = DeviceRowLists::new(allocator, layout.regions[real_region].rows, &pairs)?;
            pairs.iter_mut().for_each(|pair| pair.reverse());
            pairs.sort_unstable();
            let by_addend_row = DeviceRowLists::new(allocator, region.rows, &pairs)?;
            all_links.push(Self { addend_region, real_region, by_real_row, by_addend_row });
        }
        Ok(all_links)
    }
}

/// The memory behind a [`RowLists`].
pub(super) struct DeviceRowLists {
    starts: Memory<u32>,
    rows: Memory<u32>,
}

impl DeviceRowLists {
    /// Each of `pairs` is a list's index and one of its entries. They are sorted by the index.
    fn new(allocator: &mut DeviceAllocator<'_>, list_count: usize, pairs: &[[u32; 2]]) -> Result<Self, Error> {
        let find_start = |list: u32| pairs.partition_point(|pair| pair[0] < list) as u32;
        let starts: Vec<u32> = (0..=list_count as u32).map(find_start).collect();
        let rows: Vec<u32> = pairs.iter().map(|pair| pair[1]).collect();
        Ok(Self { starts: allocator.copy_of(&starts)?, rows: allocator.copy_of(&rows)? })
    }

    pub(super) fn get_pointers(&self) -> RowLists {
        RowLists { starts: self.starts.start(), rows: self.rows.start() }
    }
}
