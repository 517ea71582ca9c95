//! Aligned columns.

use comfy_table::presets;

use super::{Stream, Tone, or_exit};

pub(crate) struct Table(comfy_table::Table);

impl Table {
    pub(crate) fn new(headers: &[&str]) -> Self {
        let mut table = Self::without_headers();
        table.0.set_header(headers.iter().map(|header| cell(&Tone::Faint.paint(header))));
        table
    }

    /// Prints a label and a value on each line, and leaves out those whose value is empty.
    pub(crate) fn fields(fields: &[(&str, String)]) {
        let mut table = Self::without_headers();
        for (label, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
            table.row(&[Tone::Faint.paint(label), value.clone()]);
        }
        table.print();
    }

    fn without_headers() -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        Self(table)
    }

    /// A cell may be painted. An empty one shows as a dash, so that columns can be cut out by a script.
    pub(crate) fn row(&mut self, cells: &[String]) {
        self.0.add_row(cells.iter().map(|text| cell(if text.is_empty() { "-" } else { text })));
    }

    pub(crate) fn print(mut self) {
        self.0.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        or_exit(Stream::Stdout.write((self.0.trim_fmt() + "\n").as_bytes()));
    }
}

fn cell(text: &str) -> String {
    Stream::Stdout.render(&text.trim_end().replace(['\n', '\t'], " "))
}
