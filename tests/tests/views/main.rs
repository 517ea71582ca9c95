//! The read side: the follower, GraphQL and the web page.

mod follower;
mod limits;
mod page;
mod queries;
mod scene;
mod subscriptions;
mod tape;
