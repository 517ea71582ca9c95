//! The functions that read something outside the template.

use std::collections::BTreeSet;

use berth_domain::{Name, protocol::ServiceInstance};
use sha2::{Digest, Sha256};

use super::{Inputs, Questions, data::record, library::Outcome};
use crate::{functions::Call, value::Value};

const MOST_QUESTIONS: usize = 1000;
/// Go writes a layout as one fixed moment. A part comes before those that it begins with.
const LAYOUT_PARTS: [(&str, &str); 27] = [
    ("2006", "%Y"),
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "UTC"),
    ("Z07:00", "Z"),
    ("Z0700", "Z"),
    ("-07:00", "+00:00"),
    ("-0700", "+0000"),
    (".000", "%.3f"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("PM", "%p"),
    ("_2", "%e"),
    ("pm", "%P"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("%", "%%"),
];

pub(super) struct Lookups<'a> {
    inputs: &'a Inputs<'a>,
    questions: &'a mut Questions,
    /// A question was asked that `inputs` do not answer yet.
    pub asked: bool,
    pub missing: Option<Name>,
    pub saw_secret: bool,
}

impl<'a> Lookups<'a> {
    pub fn new(inputs: &'a Inputs<'a>, questions: &'a mut Questions) -> Self {
        Self { inputs, questions, asked: false, missing: None, saw_secret: false }
    }

    pub fn env(&mut self, call: &mut Call) -> Result<Option<Value>, String> {
        Ok(self.inputs.env.get(&*call.text()?).map(|text| text.as_str().into()))
    }

    pub fn file(&mut self, call: &mut Call) -> Outcome {
        self.saw_secret = true;
        call.budget.spend(64 << 10)?;
        (self.inputs.read_file)(&call.text()?).map(Value::from)
    }

    /// The query is `[TAG.]NAME[@DATACENTER]`. Consul's `~NEAR` only sorts.
    pub fn service(&mut self, call: &mut Call) -> Outcome {
        let text = call.text()?;
        let (query, filter) = text.split_once('|').unwrap_or((&text, "passing"));
        let filter = call.optional().map_or(Ok(filter.into()), Value::text)?;
        if !filter.split(',').any(|status| matches!(status.trim(), "passing" | "any")) {
            return Err("the catalogue holds only healthy instances".to_owned());
        }
        let query = query.split(['~', '?']).next().unwrap_or_default();
        let (query, datacenter) = query.split_once('@').map_or((query, None), |(query, place)| (query, Some(place)));
        let instances = self.instances(query, call)?;
        Ok(instances.filter(|each| datacenter.is_none_or(|name| each.datacenter == name)).map(describe).collect())
    }

    /// With `COUNT KEY QUERY`, each key keeps to the same few instances while others come and go.
    pub fn nomad_service(&mut self, call: &mut Call) -> Outcome {
        let (count, key, query) = match call.rest() {
            [query] => (usize::MAX, None, query.text()?),
            [count, key, query] => (count.integer()?.max(0) as usize, Some(key.text()?), query.text()?),
            _ => return Err("it takes a name, or a count, a key and a name".to_owned()),
        };
        let mut instances: Vec<_> = self.instances(query.split('@').next().unwrap_or_default(), call)?.collect();
        if let Some(key) = key {
            call.budget.spend_each(instances.len(), key.len())?;
            instances.sort_by_cached_key(|each| Sha256::digest(format!("{key} {}", identity(each))).to_vec());
        }
        Ok(instances.into_iter().take(count).map(describe).collect())
    }

    fn instances(
        &mut self,
        query: &str,
        call: &mut Call,
    ) -> Result<impl Iterator<Item = &'a ServiceInstance> + use<'a>, String> {
        let (tag, name) = query.rsplit_once('.').map_or((None, query), |(tag, name)| (Some(tag.to_owned()), name));
        self.asked |= ask(&mut self.questions.services, name, "service's name")?;
        let instances = self.inputs.found.services.get(name).map_or(&[][..], Vec::as_slice);
        call.budget.spend_each(instances.len(), 64)?;
        Ok(instances.iter().filter(move |each| tag.as_ref().is_none_or(|tag| each.tags.contains(tag))))
    }

    pub fn services(&mut self, call: &mut Call) -> Outcome {
        let datacenter = call.optional().map(Value::text).transpose()?;
        let datacenter = datacenter.as_deref().and_then(|query| query.strip_prefix('@'));
        self.asked |= !std::mem::replace(&mut self.questions.all_services, true);
        let mut summaries = Vec::new();
        for (name, instances) in &self.inputs.found.services {
            call.budget.spend_each(instances.len() + 1, 64)?;
            let here = instances.iter().filter(|each| datacenter.is_none_or(|name| each.datacenter == name));
            if here.clone().next().is_some() {
                let tags: BTreeSet<_> = here.flat_map(|each| &each.tags).collect();
                summaries.push(record([("Name", name.as_str().into()), ("Tags", texts(tags))]));
            }
        }
        Ok(summaries.into_iter().collect())
    }

    /// One that does not exist is null, and is noted as missing if it is `needed`.
    pub fn variable(&mut self, call: &mut Call, needed: bool) -> Outcome {
        let query = call.text()?;
        let path = query.split('@').next().unwrap_or_default().trim_matches('/');
        self.asked |= ask(&mut self.questions.variables, path, "variable's path")?;
        self.saw_secret = true;
        let items = self.inputs.found.variables.get(path);
        if items.is_none() && needed {
            self.missing.get_or_insert_with(|| path.into());
        }
        let items = items.map(Value::from).unwrap_or_default();
        call.budget.spend_on(&items).map(|()| items)
    }

    pub fn timestamp(&mut self, call: &mut Call) -> Outcome {
        let layout = call.optional().map_or(Ok("2006-01-02T15:04:05Z".into()), Value::text)?;
        if &*layout == "unix" {
            return Ok((self.inputs.now.0 / 1000).to_string().into());
        }
        let (mut pattern, mut rest) = (String::new(), &*layout);
        while let Some(letter) = rest.chars().next() {
            let literal = &rest[..letter.len_utf8()];
            let part = LAYOUT_PARTS.into_iter().find(|(part, _)| rest.starts_with(part)).unwrap_or((literal, literal));
            pattern += part.1;
            rest = &rest[part.0.len()..];
        }
        let now = jiff::Timestamp::from_millisecond(self.inputs.now.0 as i64);
        now.and_then(|now| jiff::fmt::strtime::format(&pattern, now))
            .map(Value::from)
            .map_err(|error| error.to_string())
    }
}

/// Whether the question is new.
fn ask(questions: &mut BTreeSet<Name>, name: &str, what: &str) -> Result<bool, String> {
    let name = Name::from(name);
    name.check(what).map_err(|refusal| refusal.detail)?;
    if questions.len() >= MOST_QUESTIONS && !questions.contains(&name) {
        return Err(format!("the task looks up more names than the limit of {MOST_QUESTIONS}"));
    }
    Ok(questions.insert(name))
}

/// With the fields of both Nomad's and Consul's entries.
fn describe(instance: &ServiceInstance) -> Value {
    let text = |text: &str| Value::from(text);
    record([
        ("ID", identity(instance).into()),
        ("Name", text(&instance.name)),
        ("Address", text(&instance.address)),
        ("Port", usize::from(instance.port).into()),
        ("Tags", texts(&instance.tags)),
        ("ServiceMeta", (&instance.meta).into()),
        ("Status", text("passing")),
        ("Node", text(&instance.node)),
        ("NodeID", text(&instance.node)),
        ("NodeAddress", text(&instance.address)),
        ("Datacenter", text(&instance.datacenter)),
        ("JobID", text(&instance.job)),
        ("AllocID", instance.allocation.to_string().into()),
    ])
}

fn identity(instance: &ServiceInstance) -> String {
    format!("{}-{}-{}", instance.allocation, instance.name, instance.port)
}

fn texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> Value {
    texts.into_iter().map(|text| Value::from(text.as_str())).collect()
}
