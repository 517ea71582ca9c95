use berth_domain::Cell;

use crate::rows::DependencyRow;

pub fn dependencies(_: &Cell, _: Option<&str>) -> Vec<DependencyRow> {
    Vec::new()
}
