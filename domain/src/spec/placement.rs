//! Which nodes a group may run on, and which it prefers.

use std::collections::BTreeMap;

use super::{settings, words};

settings! {
    /// Either side is text, or names something of the node: `${attr.…}`, `${meta.…}` or `${node.…}`.
    pub struct Constraint {
        pub attribute: String,
        pub operator: Operator = Operator::Equal,
        pub value: String,
    }
}

words! {
    pub enum Operator {
        Equal = "=",
        NotEqual = "!=",
        Less = "<",
        LessOrEqual = "<=",
        Greater = ">",
        GreaterOrEqual = ">=",
        Regexp = "regexp",
        Version = "version",
        Semver = "semver",
        SetContains = "set_contains",
        SetContainsAny = "set_contains_any",
        IsSet = "is_set",
        IsNotSet = "is_not_set",
        DistinctHosts = "distinct_hosts",
        /// The value is how many allocations may share one value of the attribute; 1 if it is empty.
        DistinctProperty = "distinct_property",
    }
}

settings! {
    pub struct Affinity {
        pub rule: Constraint,
        /// From -100 to 100.
        pub weight: i8 = 50,
    }
}

settings! {
    pub struct Spread {
        pub attribute: String,
        pub weight: u8 = 50,
        /// The percent for each value of the attribute. None means even shares.
        pub targets: BTreeMap<String, u8>,
    }
}
