mod allocation;
mod commands;
mod deadlocks;
mod hooks;
mod random_deadlocks;
mod random_work;
mod world;
