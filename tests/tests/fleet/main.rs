//! A server and three agents, each with a network namespace of its own; and jobs in real containers.

mod containers;
mod nodes;
mod rig;
mod traefik;
