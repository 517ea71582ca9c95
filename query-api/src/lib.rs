//! GraphQL over the views, and the web page.
