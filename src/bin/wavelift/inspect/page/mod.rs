//! The page of `inspect --html`. All that it shows is one JSON document, from which its scripts make elements.

mod code;
mod hunt;

use anyhow::Result;
use serde_json::{Value, json};

use super::Arguments;
use crate::input::{Input, InputShader};

const BODY: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPTS: [&str; 4] =
    [include_str!("lines.js"), include_str!("graph.js"), include_str!("trace.js"), include_str!("page.js")];
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// What is gathered beside the document.
#[derive(Default)]
struct Gathered {
    /// Parts that the page decodes only on demand, in base 64.
    packed: Vec<String>,
    /// The errors that the page shows in place of what they prevented.
    errors: Vec<anyhow::Error>,
}

impl Gathered {
    /// Notes an error once, and gives it as a remark of the page.
    fn error(&mut self, error: anyhow::Error, context: String) -> Value {
        let remark = remark(format!("{error:#}"), Some(false), error.downcast_ref().and_then(wavelift::Error::pc));
        let error = error.context(context);
        if !self.errors.iter().any(|known| format!("{known:#}") == format!("{error:#}")) {
            self.errors.push(error);
        }
        remark
    }
}

/// A sentence of the side bar, which may be good news or bad, and may lead to an instruction.
fn remark(text: String, is_good: Option<bool>, pc: Option<u32>) -> Value {
    json!({ "text": text, "kind": is_good.map(|is_good| if is_good { "good" } else { "error" }), "pc": pc })
}

/// The page, and the errors that it shows in place of what they prevented.
pub fn page(
    title: &str,
    input: &Input,
    shaders: &[InputShader],
    arguments: &Arguments,
) -> Result<(String, Vec<anyhow::Error>)> {
    let mut gathered = Gathered::default();
    let mut document = hunt::describe(input, shaders, arguments, &mut gathered)?;
    document["title"] = json!(title);
    document["shaders"] = shaders.iter().map(|shader| code::describe(shader, arguments, &mut gathered)).collect();

    // Only a `<` could end the element that holds the document.
    let document = document.to_string().replace('<', "\\u003c");
    let title = title.replace('&', "&amp;").replace('<', "&lt;");
    let mut page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n{BODY}\
         <script id=\"data\" type=\"application/json\">{document}</script>\n<script>\n\"use strict\";\n{}</script>\n",
        SCRIPTS.join("\n")
    );
    for part in &gathered.packed {
        page.extend(["<script class=\"packed\" type=\"text/plain\">", part, "</script>\n"]);
    }
    Ok((page + "</html>\n", gathered.errors))
}
