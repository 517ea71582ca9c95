//! An evaluated block. A reader takes out what it knows, and [`Block::finish`] refuses the rest.

use std::rc::Rc;

use berth_domain::{Name, spec::Variables};

use super::Setting;
use crate::{
    WarningKind,
    source::{At, Fault, Notes, suggestion},
    value::Value,
};

#[derive(Default)]
pub(crate) struct Block {
    pub name: String,
    pub at: At,
    pub labels: Vec<Rc<str>>,
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
    /// The names that the reader knows, for suggestions.
    known: Vec<&'static str>,
}

pub(crate) struct Attribute {
    pub name: String,
    pub at: At,
    pub value: Value,
}

impl Attribute {
    pub fn read<T: Setting>(&self) -> Result<T, Fault> {
        T::read(&self.value).map_err(|message| self.at.fault(format!("{:.60}: {message}", self.name)))
    }
}

/// What becomes of a setting that berth does not carry out. The text says why, or what to use instead.
#[derive(Clone, Copy)]
pub(crate) enum Fate {
    Ignored(&'static str),
    /// The job would run with less protection.
    Unconfined(&'static str),
    /// The file is valid, but the job would not work.
    Obstacle(&'static str),
    Refused(&'static str),
}

impl Fate {
    pub fn meet(self, what: &str, at: At, notes: &mut Notes) -> Result<(), Fault> {
        let unsupported = |advice| format!("{what} is not supported: {advice}");
        match self {
            Self::Ignored(reason) => notes.notice(at, format!("{what} has no effect: {reason}")),
            Self::Unconfined(advice) => notes.add(WarningKind::Confinement, at, unsupported(advice)),
            Self::Obstacle(advice) => notes.obstacle(at, unsupported(advice)),
            Self::Refused(advice) => return Err(at.fault(unsupported(advice))),
        }
        Ok(())
    }
}

impl Block {
    pub fn new(name: impl Into<String>, at: At) -> Self {
        Self { name: name.into(), at, ..Self::default() }
    }

    pub fn label(&mut self) -> Result<Name, Fault> {
        match std::mem::take(&mut self.labels).as_slice() {
            [label] => Ok((**label).into()),
            _ => Err(self.at.fault(format!("{0} needs one label: write {0} \"NAME\" {{ … }}", self.name))),
        }
    }

    /// Where the setting stands, or else the block.
    pub fn place_of(&self, name: &str) -> At {
        self.attributes.iter().find(|attribute| attribute.name == name).map_or(self.at, |attribute| attribute.at)
    }

    fn know(&mut self, name: &'static str) {
        if !self.attributes.is_empty() || !self.blocks.is_empty() {
            self.known.push(name);
        }
    }

    /// `null` is the same as not being set.
    pub fn attribute(&mut self, name: &'static str) -> Option<Attribute> {
        self.know(name);
        let index = self.attributes.iter().position(|attribute| attribute.name == name)?;
        Some(self.attributes.remove(index)).filter(|attribute| attribute.value != Value::Null)
    }

    pub fn optional<T: Setting>(&mut self, name: &'static str) -> Result<Option<T>, Fault> {
        self.attribute(name).as_ref().map(Attribute::read).transpose()
    }

    pub fn or_default<T: Setting + Default>(&mut self, name: &'static str) -> Result<T, Fault> {
        self.optional(name).map(Option::unwrap_or_default)
    }

    pub fn required<T: Setting>(&mut self, name: &'static str) -> Result<T, Fault> {
        self.optional(name)?.ok_or_else(|| self.missing(name))
    }

    /// Points at a misspelling of the name, if there is one.
    pub fn missing(&self, name: &str) -> Fault {
        let mut hints = self.attributes.iter().map(|attribute| (attribute, suggestion(&attribute.name, [name])));
        match hints.find(|(_, hint)| !hint.is_empty()) {
            Some((near, hint)) => near.at.fault(format!("{} is not supported in {}{hint}", near.name, self.name)),
            None => self.at.fault(format!("{} needs {name}", self.name)),
        }
    }

    /// An empty string is the same as not being set.
    pub fn text(&mut self, name: &'static str) -> Result<Option<String>, Fault> {
        Ok(self.optional::<String>(name)?.filter(|text| !text.is_empty()))
    }

    /// Overwrites `field` if the setting is there.
    pub fn update<T: Setting>(&mut self, name: &'static str, field: &mut T) -> Result<(), Fault> {
        if let Some(value) = self.optional(name)? {
            *field = value;
        }
        Ok(())
    }

    pub fn all(&mut self, name: &'static str) -> Vec<Self> {
        self.know(name);
        self.blocks.extract_if(.., |block| block.name == name).collect()
    }

    pub fn one(&mut self, name: &'static str) -> Result<Option<Self>, Fault> {
        at_most_one(self.all(name))
    }

    /// Also takes the spellings `name = { … }` and `name = [{ … }]`.
    pub fn objects(&mut self, name: &'static str) -> Result<Vec<Self>, Fault> {
        let mut blocks = self.all(name);
        let Some(Attribute { at, value, .. }) = self.attribute(name) else { return Ok(blocks) };
        for item in value.list().unwrap_or(std::slice::from_ref(&value)) {
            let entries = item.map().map_err(|message| at.fault(format!("{name}: {message}")))?;
            let attribute =
                |(name, value): (&String, &Value)| Attribute { name: name.clone(), at, value: value.clone() };
            blocks.push(Self { attributes: entries.iter().map(attribute).collect(), ..Self::new(name, at) });
        }
        Ok(blocks)
    }

    pub fn object(&mut self, name: &'static str) -> Result<Option<Self>, Fault> {
        at_most_one(self.objects(name)?)
    }

    /// The one block of that name, whose keys are the user's own.
    pub fn variables(&mut self, name: &'static str) -> Result<Variables, Fault> {
        self.object(name)?.map_or(Ok(Variables::new()), Self::pairs)
    }

    /// All blocks of that name as one map.
    pub fn merged<T: Setting, C: FromIterator<(String, T)>>(&mut self, name: &'static str) -> Result<C, Fault> {
        let maps: Vec<Vec<_>> = self.objects(name)?.into_iter().map(Self::pairs).collect::<Result<_, _>>()?;
        Ok(maps.into_iter().flatten().collect())
    }

    fn pairs<T: Setting, C: FromIterator<(String, T)>>(mut self) -> Result<C, Fault> {
        let attributes = std::mem::take(&mut self.attributes);
        self.finish()?;
        let set = attributes.into_iter().filter(|attribute| attribute.value != Value::Null);
        set.map(|attribute| attribute.read().map(|value| (attribute.name, value))).collect()
    }

    /// Takes out the settings and blocks that the table names. One that is false or empty asks for nothing.
    pub fn dispose(&mut self, fates: &[(&'static str, Fate)], notes: &mut Notes) -> Result<(), Fault> {
        if self.attributes.is_empty() && self.blocks.is_empty() {
            return Ok(());
        }
        for (name, fate) in fates {
            let attribute = self.attribute(name).filter(|attribute| asks_for_something(&attribute.value));
            let blocks = self.all(name);
            for at in attribute.map(|attribute| attribute.at).into_iter().chain(blocks.iter().map(|block| block.at)) {
                fate.meet(&format!("{name} in {}", self.name), at, notes)?;
            }
        }
        Ok(())
    }

    /// A fault for each thing that no reader has taken.
    pub fn leftovers(&self) -> impl Iterator<Item = Fault> {
        let attributes = self.attributes.iter().map(|attribute| (attribute.name.as_str(), attribute.at, true));
        let blocks = self.blocks.iter().map(|block| (block.name.as_str(), block.at, false));
        let label = self.labels.first().map(|_| self.at.fault(format!("{} takes no label", self.name)));
        label.into_iter().chain(attributes.chain(blocks).map(|(name, at, is_attribute)| {
            at.fault(match (self.known.contains(&name), is_attribute) {
                (true, true) => format!("{name} is a block: write {name} {{ … }}, with no ="),
                (true, false) => format!("{name} is not a block: write {name} = …"),
                _ => format!(
                    "{name:.60} is not supported in {}{}",
                    self.name,
                    suggestion(name, self.known.iter().copied())
                ),
            })
        }))
    }

    pub fn finish(&self) -> Result<(), Fault> {
        self.leftovers().next().map_or(Ok(()), Err)
    }

    /// [`Self::dispose`], then [`Self::finish`].
    pub fn finish_with(&mut self, fates: &[(&'static str, Fate)], notes: &mut Notes) -> Result<(), Fault> {
        self.dispose(fates, notes)?;
        self.finish()
    }
}

fn at_most_one(mut blocks: Vec<Block>) -> Result<Option<Block>, Fault> {
    match blocks.get(1) {
        Some(second) => Err(second.at.fault(format!("there can be only one {} here", second.name))),
        None => Ok(blocks.pop()),
    }
}

fn asks_for_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(truth) => *truth,
        Value::Number(number) => *number != 0.0,
        Value::Text(text) => !matches!(&**text, "" | "false"),
        Value::List(items) | Value::Set(items) => !items.is_empty(),
        Value::Map(entries) => !entries.is_empty(),
    }
}
