use berth_domain::Cell;

use crate::rows::ProblemRow;

pub fn problems(_: &Cell) -> Vec<ProblemRow> {
    Vec::new()
}
