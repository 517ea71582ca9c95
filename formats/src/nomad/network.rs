//! The block `network`, in a group or, in the older spelling, in a task's `resources`.

use berth_domain::{
    Name,
    spec::{GroupSpec, Network, NetworkMode, Port},
};

use crate::{
    hcl::{Block, Fate},
    source::{At, Fault, Notes},
};

const NO_CNI: Fate = Fate::Refused("use the mode host or bridge");
const NODE_DECIDES: Fate = Fate::Ignored("ports are opened on the node's address, or on a host_network");
const FATES: &[(&str, Fate)] = &[
    ("mbits", Fate::Ignored("bandwidth is not reserved")),
    ("dns", Fate::Ignored("set dns_servers in a container's config")),
    ("device", NODE_DECIDES),
    ("cidr", NODE_DECIDES),
    ("ip", NODE_DECIDES),
    ("cni", NO_CNI),
];

pub(super) fn read(mut block: Block, network: &mut Network, notes: &mut Notes) -> Result<(), Fault> {
    let at = block.place_of("mode");
    if let Some(mode) = block.text("mode")? {
        match mode.parse() {
            Ok(mode) => network.mode = mode,
            Err(_) => NO_CNI.meet(&format!("the network mode {mode:.60}"), at, notes)?,
        }
    }
    block.update("hostname", &mut network.hostname)?;
    add_ports(block, None, network, notes)
}

pub(super) fn read_in_task(
    mut block: Block,
    task: &Name,
    network: &mut Network,
    notes: &mut Notes,
) -> Result<(), Fault> {
    let of_group = Fate::Ignored("set it in the group's network block");
    block.dispose(&[("mode", of_group), ("hostname", of_group)], notes)?;
    add_ports(block, Some(task), network, notes)
}

fn add_ports(mut block: Block, task: Option<&Name>, network: &mut Network, notes: &mut Notes) -> Result<(), Fault> {
    for mut port in block.all("port") {
        // -1 asks for the same port inside as outside, which is the default.
        port.attributes.retain(|attribute| attribute.name != "to" || attribute.value.integer() != Ok(-1));
        network.ports.push(Port {
            label: port.label()?,
            task: task.cloned(),
            fixed: port.optional("static")?.filter(|number| *number != 0),
            to: port.optional("to")?.filter(|number| *number != 0),
            host_network: port.text("host_network")?.filter(|name| name != "default"),
        });
        port.finish_with(&[("ignore_collision", Fate::Ignored("a static port has one allocation on a node"))], notes)?;
    }
    block.finish_with(FATES, notes)
}

/// Only containers can share a bridge. Anything else runs on the host's, if the user accepts that.
pub(super) fn fit_to_drivers(group: &mut GroupSpec, at: At, notes: &mut Notes) -> Result<(), Fault> {
    let network = &mut group.network;
    let Some(task) = group.tasks.iter().find(|task| !task.driver.runs_containers()) else { return Ok(()) };
    if network.mode == NetworkMode::Bridge {
        let what = format!("the network mode {} with the driver {}", network.mode, task.driver);
        Fate::Unconfined("the group would use the host's network").meet(&what, at, notes)?;
        (network.mode, network.hostname) = (NetworkMode::Host, None);
    }
    Ok(())
}
