//! `warpcc report --html`, in a real browser.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use warpcc_history::{Compile, Log, Step, StepResult};
use warpcc_testkit::Sandbox;

const HOSTILE: &str = "<img src=x onerror=document.title='run'></script><!--é";

/// Runs `script` in the page once it is drawn, and returns what that returns.
fn browse(sandbox: &Sandbox, script: &str) -> Value {
    let probe = format!(
        "<script>const all = (it) => [...document.querySelectorAll(it)];\n\
         const answer = JSON.stringify((() => {{ {script} }})());\n\
         document.body.textContent = `ANSWER${{encodeURIComponent(answer).replace(/%(..)/g, '~$1')}}END`</script>"
    );
    let page = sandbox.write("probed.html", sandbox.read("warpcc-report.html") + &probe);
    let is_root = std::fs::metadata(&page).unwrap().uid() == 0;
    let ran = sandbox
        .cmd("chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync")
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .args(["--window-size=1280,900", "--dump-dom"])
        .arg(format!("file://{}", page.display()))
        .ok();
    let answer = ran.stdout.rsplit("<body>ANSWER").next().unwrap().split("END").next().unwrap();
    let mut parts = answer.split('~');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).expect("the page's script ran to its end"));
        bytes.extend(&part.as_bytes()[2..]);
    }
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn the_page_draws_a_real_build_and_its_sizes() {
    let sandbox = Sandbox::new();
    let source = "template <int N> __global__ void fill(int* p) { for (int i = 0; i < N; i++) p[i * i] = i; }\n\
        template __global__ void fill<1>(int*); template __global__ void fill<60>(int*);\n\
        __global__ void nothing() {}";
    sandbox.write("<b>k&amp;.cu", source);
    sandbox.ok("warpcc clang++-22 -O2 --offload-arch=sm_80 -c '<b>k&amp;.cu' -o k.o");
    sandbox.fails("warpcc report --html k.o").stderr_has("put it before --html");
    sandbox.ok("warpcc report --html").stdout_has("warpcc-report.html");
    let found = browse(
        &sandbox,
        "const canvas = all('canvas')[0], place = canvas.getBoundingClientRect();
         const tips = new Set();
         for (let x = 0; x < place.width; x += 2) for (let y = 25; y < place.height; y += 20) {
           canvas.dispatchEvent(new PointerEvent('pointermove', { clientX: place.x + x, clientY: place.y + y }));
           tips.add(all('#tip')[0].textContent.split(':')[0]);
         }
         const pixels = canvas.getContext('2d').getImageData(0, 24, canvas.width, 1).data;
         for (const [event, x] of [['pointerdown', 50], ['pointermove', 200], ['pointerup', 200]])
           canvas.dispatchEvent(new PointerEvent(event, { clientX: place.x + x }));
         const boxes = () => all('.map button').map((it) => it.ariaLabel.split(':')[0]);
         const area = (it) => it.offsetWidth * it.offsetHeight;
         const [templates, covered] = [boxes(), all('.map button').reduce((sum, it) => sum + area(it), 0)];
         all('.map button')[0].click();
         return { tips: [...tips], painted: pixels.filter(Boolean).length / pixels.length,
           zoomed: !all('#timeline button')[0].disabled, templates, kernels: boxes(),
           covered: covered / area(all('.map')[0]), requests: performance.getEntriesByType('resource').length };",
    );
    assert!(
        found["tips"].as_array().unwrap().contains(&json!("<b>k&amp;.cu\nptxas sm_80")),
        "{found}"
    );
    assert!(found["painted"].as_f64().unwrap() > 0.1, "{found}");
    assert!((found["covered"].as_f64().unwrap() - 1.0).abs() < 0.02, "{found}");
    assert_eq!(found["templates"], json!(["fill", "nothing"]));
    assert_eq!(found["kernels"], json!(["fill<60>", "fill<1>"]));
    assert_eq!((&found["zoomed"], &found["requests"]), (&json!(true), &json!(0)));
}

#[test]
fn five_thousand_files_make_a_small_document_in_which_names_stay_text() {
    let sandbox = Sandbox::without_toolkit();
    let log = Log::in_cache(&sandbox.var("XDG_CACHE_HOME").join("warpcc"));
    for file in 0..5000 {
        let step = |index: u64| Step {
            name: ["cicc", "ptxas"][index as usize % 2].into(),
            arch: format!("sm_{}", 80 + index / 2),
            start: index * 100_000,
            time: if file == 77 { 100_000 } else { 90_000 },
            memory: 1 << 28,
            result: StepResult::Miss(format!("{HOSTILE}.h changed")),
            after: (index as usize).checked_sub(1).into_iter().collect(),
        };
        let compile = Compile {
            build: Some(1),
            start: file / 16 * 1_500_000,
            wall: 1_400_000,
            cores: 16,
            folder: sandbox.dir().display().to_string(),
            source: if file == 77 { HOSTILE.into() } else { format!("src/{file}.cu") },
            output: format!("{file}.o"),
            succeeded: true,
            steps: (0..14).map(step).collect(),
            ..Compile::default()
        };
        log.add(&compile).unwrap();
    }
    sandbox.ok("warpcc report --html");
    assert!(sandbox.bytes("warpcc-report.html").len() < 5 << 20);
    let found = browse(
        &sandbox,
        "const names = () => all('#tables section:first-child td:last-child').map((it) => it.textContent);
         const [slowest, filter] = [names()[0], all('#tables input')[0]];
         filter.value = '/4321.';
         filter.dispatchEvent(new Event('input'));
         return { slowest, filtered: names(), title: document.title, images: all('img').length,
           elements: all('*').length };",
    );
    assert_eq!((&found["slowest"], &found["filtered"]), (&json!(HOSTILE), &json!(["src/4321.cu"])));
    assert_eq!((&found["title"], &found["images"]), (&json!("warpcc report"), &json!(0)));
    assert!(found["elements"].as_u64().unwrap() < 2000, "{found}");
}
