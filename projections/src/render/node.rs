use berth_domain::{Cell, node::Node};

use crate::rows::NodeRow;

pub(super) fn node(_: &Cell, _: &Node) -> NodeRow {
    NodeRow::default()
}
