//! The page of `inspect --html`, in Chromium.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::common::{job_path, load, output_of, tools, wavelift};
use crate::{S_ENDPGM, SAXPY, saved};

/// What a test's script can use. It acts as a user does, through the page's elements.
const HELPERS: &str = r#"
const all = (selector) => [...document.querySelectorAll(selector)];
const column = (name) => `article[data-name="${name}"]`;
const texts = (selector) => all(selector).map((node) => node.textContent);
const find = (selector, text) => all(selector).find((node) => node.textContent.includes(text));
const set = (node, property, value, event) => { node[property] = value; node.dispatchEvent(new Event(event)); };
const until = async (holds) => { while (!holds()) await new Promise((done) => setTimeout(done, 10)); };
const litPcs = () => texts(column("Guest") + " .row.lit .pc").map((text) => parseInt(text));
"#;

/// The seconds after which a browser whose script never ends is killed, with its children.
const DEADLINE: &str = "300";

/// Writes the page of an input, and gives what `script` returns in it. Gives `None` without Chromium.
fn in_browser(input: &Path, flags: &str, script: &str) -> Option<Value> {
    if !tools::have_program("chromium") || !tools::have_program("timeout") {
        return None;
    }
    let folder = tempdir().unwrap();
    let page = folder.path().join("page.html");
    output_of(wavelift("inspect", input, flags).arg("--html").arg(&page)).unwrap();
    // The script logs its result and closes the only window, which ends the browser.
    let test = format!(
        "<script>{{{HELPERS} (async () => {{ {script} }})().catch((error) => ({{ error: error.stack }})).then((result) => {{
         console.log(`RESULT ${{JSON.stringify(result)}}`); window.close(); }}) }}</script>"
    );
    fs::write(&page, fs::read_to_string(&page).unwrap() + &test).unwrap();

    let mut browser = Command::new("timeout");
    browser.args(["--signal=KILL", DEADLINE, "chromium"]);
    browser.args("--headless --disable-gpu --disable-quic --no-first-run --disable-sync".split(' '));
    browser.args(["--disable-background-networking", "--disable-component-update"]);
    browser.args(["--window-size=1500,900", "--enable-logging=stderr"]);
    // Chromium's sandbox does not start for root, who then owns our files.
    browser.args((fs::metadata(&page).unwrap().uid() == 0).then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", folder.path().join("profile").display())).arg(&page);
    let log = browser.output().unwrap().stderr;
    let log = String::from_utf8_lossy(&log);
    let Some((_, logged)) = log.split_once("\"RESULT ") else { panic!("the script did not end:\n{log}") };
    // The rest of the log follows the result.
    let result: Value = serde_json::Deserializer::from_str(logged).into_iter().next().unwrap().unwrap();
    assert!(result["error"].is_null(), "{result}");
    Some(result)
}

#[test]
fn a_file_is_shown_at_each_step_with_search_passes_and_themes_and_its_name_stays_text() {
    let folder = tempdir().unwrap();
    let input = folder.path().join("<i>&amp;<").join("script><!--\"'.elf");
    fs::create_dir(input.parent().unwrap()).unwrap();
    fs::copy(job_path(SAXPY).join("kernel.elf"), &input).unwrap();
    let script = r##"
        const result = { title: texts("h1")[0], italics: all("i").length, blocks: all("svg g").length > 1 };
        set(all("#search input")[0], "value", "V_FMA", "input");
        result.marked = texts(column("Guest") + " mark");
        const pointed = (name) => texts(column(name) + " .row.pointed").some((text) => /fma/i.test(text));
        result.pointed = ["Guest", "IR", "SPIR-V", "x86-64"].filter(pointed);
        const colour = (selector) => getComputedStyle(all(selector)[0]).color;
        result.colours = new Set([".row .opcode", ".row .vector", ".row .number"].map(colour)).size;
        const light = colour("body");
        all("#theme")[0].click();
        result.themes = colour("body") !== light;
        const before = page.columns[2].lines.text.join();
        set(all(column("IR") + " select")[0], "selectedIndex", 0, "change");
        await until(() => page.columns[2].lines.text.join() !== before);
        result.pass = all(column("IR") + " select")[0].value;
        return result;"##;
    let Some(result) = in_browser(&input, "", script) else { return };
    let want = json!({
        "title": input.to_str(), "italics": 0, "blocks": true, "marked": ["v_fma"],
        "pointed": ["Guest", "IR", "SPIR-V", "x86-64"], "colours": 3, "themes": true, "pass": "1. after lift",
    });
    assert_eq!(result, want);
}

#[test]
fn a_pixel_has_its_pictures_and_values_and_a_click_lights_what_why_prints() {
    let mut job = load("aco/textured-floor-w32");
    job.expectations[0].bytes.fill(0);
    let folder = saved(&job);
    let script = r##"
        await Promise.all(all("img").map((image) => image.decode()));
        const result = { pictures: all("aside figure").map((node) => [node.textContent.split(":")[0], node.querySelector("img").naturalWidth]) };
        find(".row .value", "mrt0.r").click();
        result.colour = litPcs();
        find(".row", "image_sample").querySelector(".value").click();
        result.texels = all("footer .swatch").length;
        find("footer .value", "v2").click();
        result.operand = litPcs();
        return result;"##;
    let Some(result) = in_browser(folder.path(), "--pixel 30,36", script) else { return };
    let why = |question: &str| {
        let text = output_of(wavelift("trace", folder.path(), "--pixel 30,36 --json --why").arg(question)).unwrap();
        Vec::from_iter(
            crate::json(&text)["invocations"][0]["steps"].as_array().unwrap().iter().map(|step| step["pc"].clone()),
        )
    };
    let want = json!({
        "pictures": [["target0", 64], ["target0, differences in red", 64], ["target0, as expected", 64], ["floor", 64]],
        "colour": why("mrt0.r"), "texels": 8, "operand": ([why("v2@0x28"), vec![json!(0x38)]].concat()),
    });
    assert_eq!(result, want);
}

/// That is what lets a long shader open at once.
#[test]
fn only_the_rows_in_sight_are_elements() {
    let folder = tempdir().unwrap();
    let input = folder.path().join("long.bin");
    let words = [vec![0x7e00_02f2; 20_000], vec![S_ENDPGM]].concat();
    fs::write(&input, bytemuck::cast_slice(&words)).unwrap();
    let script = r##"
        set(all("#search input")[0], "value", "s_endpgm", "input");
        return { isSmall: all("*").length < 5000, found: texts(column("Guest") + " .row.chosen .pc")[0].trim() };"##;
    let Some(result) = in_browser(&input, "", script) else { return };
    assert_eq!(result, json!({ "isSmall": true, "found": "0x13880" }));
}
