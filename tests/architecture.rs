//! Holds what the docs say of the design against the source.
#![cfg(feature = "cli")]

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::{output_of, path};

type Names = BTreeSet<String>;

fn read(file: impl AsRef<Path>) -> String {
    fs::read_to_string(path("").join(file)).unwrap()
}

/// Each source file under `folder`, without comments and tests.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(path(folder)).sort_by_file_name() {
        let file = entry.unwrap().path().strip_prefix(path("src")).unwrap().to_owned();
        let is_test = file.iter().any(|part| part.to_str().unwrap().contains("tests")) || file.ends_with("proofs.rs");
        if file.extension().is_some_and(|extension| extension == "rs") && !is_test {
            let text = read(Path::new("src").join(&file));
            let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines: Vec<&str> = product.lines().map(|line| line.split("//").next().unwrap()).collect();
            sources.push((file, lines.join("\n")));
        }
    }
    sources
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The names that follow each `prefix`: one, or a list in braces.
fn names_after<'t>(text: &'t str, prefix: &str) -> Vec<&'t str> {
    let mut names = Vec::new();
    for rest in text.split(prefix).skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => names.extend(words(list.split('}').next().unwrap())),
            None => names.extend(words(rest).next()),
        }
    }
    names
}

/// The cells of the table in `docs/architecture.md` whose header starts so.
fn table(header: &str) -> Vec<Vec<String>> {
    let page = read("docs/architecture.md");
    let rows = page.lines().skip_while(|line| !line.starts_with(header)).skip(2).take_while(|line| !line.is_empty());
    rows.map(|row| row.split('|').skip(1).map(|cell| cell.trim().to_owned()).collect()).collect()
}

/// For each module, the modules that it names. A name that `lib.rs` exports counts for the module that it comes from.
fn imports() -> BTreeMap<String, Names> {
    let root = read("src/lib.rs");
    let mut homes = BTreeMap::new();
    for export in root.split("pub use ").skip(1) {
        let export = export.trim_start_matches("crate::").split(';').next().unwrap();
        let home = words(export).next().unwrap();
        homes.extend(words(export.rsplit("::").next().unwrap()).map(|name| (name, home)));
    }
    let mut imports = BTreeMap::<String, Names>::new();
    for (file, text) in sources("src") {
        let module = words(file.to_str().unwrap()).next().unwrap().to_owned();
        let text = text.replace("crate::job::", "public_job::");
        let found = imports.entry(module.clone()).or_default();
        for name in names_after(&text, "crate::") {
            found.insert(homes.get(name).unwrap_or(&name).to_string());
        }
        // The public `job` joins three modules.
        for name in names_after(&text, "public_job::") {
            found.insert(
                homes.get(name).filter(|home| ["debug", "runner"].contains(home)).unwrap_or(&"job").to_string(),
            );
        }
        found.retain(|name| *name != module && name != "test_tools");
    }
    imports.retain(|module, _| module != "lib" && module != "bin");
    imports
}

#[test]
fn each_module_imports_what_its_row_says_and_only_from_above() {
    let (mut imports, rows) = (imports(), table("| Module |"));
    let basics: Names = words(&rows[0][0]).map(String::from).collect();
    let mut above = basics.clone();
    let mut problems = Vec::new();
    for row in &rows {
        for module in words(&row[0]) {
            let actual = &imports.remove(module).unwrap_or_else(|| panic!("there is no `{module}`")) - &basics;
            if actual != words(&row[2]).map(String::from).collect() {
                let list: Vec<String> = actual.iter().map(|name| format!("`{name}`")).collect();
                problems.push(format!("`{module}` imports {}", list.join(", ")));
            }
            problems.extend(actual.difference(&above).map(|below| format!("`{below}` is not above `{module}`")));
            above.insert(module.to_owned());
        }
    }
    problems.extend(imports.keys().map(|module| format!("`{module}` has no row")));
    assert!(problems.is_empty(), "docs/architecture.md:\n{}", problems.join("\n"));
}

#[test]
fn a_pass_has_one_name_in_its_file_its_function_its_list_and_the_manual() {
    let mut files = Names::new();
    for (file, text) in sources("src/passes").into_iter().chain(sources("src/resources/trace")) {
        let module = if file.ends_with("mod.rs") { file.parent().unwrap() } else { &file };
        let name = module.file_stem().unwrap().to_str().unwrap();
        // `unknowns` is the last step of lifting: no function that it has not seen can run.
        if text.contains(&format!("\npub fn {name}(")) && name != "unknowns" {
            files.insert(name.to_owned());
        }
    }
    let lists = read("src/compiler/mod.rs") + &read("src/compiler/draw.rs");
    let listed: Names = names_after(&lists, "pass!(").into_iter().map(String::from).collect();
    let documented: Names = table("| List |").iter().map(|row| row[1].replace('`', "")).collect();
    assert_eq!(files, listed);
    assert_eq!(files, documented);
}

#[test]
fn back_ends_only_read_the_function() {
    for (file, text) in ["src/interp", "src/spirv", "src/x86"].into_iter().flat_map(sources) {
        assert!(!text.contains("&mut Function") && !text.contains("mut function: Function"), "{}", file.display());
    }
}

/// A comparison would go on compiling when a stage is added.
#[test]
fn a_stage_is_matched_and_never_compared() {
    let mut files = sources("src");
    files.retain(|(file, text)| {
        !file.starts_with("testing") && ["== Stage::", "!= Stage::"].iter().any(|it| text.contains(it))
    });
    let names: Vec<_> = files.iter().map(|(file, _)| file).collect();
    assert!(names.is_empty(), "{names:?}");
}

#[test]
fn the_walkthrough_shows_what_its_commands_print() {
    let page = read("docs/walkthrough.md");
    let blocks: Vec<&str> = page.split("```").skip(1).step_by(2).collect();
    assert!(blocks.len() >= 12);
    for pair in blocks.chunks(2) {
        let command = pair[0].strip_prefix("sh\nwavelift ").unwrap();
        if cfg!(not(target_arch = "x86_64")) && command.contains("x86") {
            continue;
        }
        let mut wavelift = Command::new(env!("CARGO_BIN_EXE_wavelift"));
        let output = output_of(wavelift.args(command.split_whitespace()).current_dir(path(""))).unwrap();
        let mut printed = output.lines();
        for shown in pair[1].lines().skip(1) {
            assert!(printed.any(|line| line.contains(shown)), "{command} no longer prints `{shown}` there:\n{output}");
        }
    }
}
