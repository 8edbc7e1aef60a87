//! Every arithmetic op, in every mode, on edge-case operands.

use fastrand::Rng;

use super::*;
use crate::ir::attr::{Float, Input, Round};
use crate::ir::expand::FloatLayout;
use crate::ir::{Builder, Info, Known, Type};
use crate::isa::{Format, Numeric};
use crate::spirv::float::gives_float;

const THREADS: u32 = 1024;

/// The dwords of operands for each thread: three of each width.
const OPERANDS: u32 = 9;

/// Larger modules take lavapipe disproportionately long.
const CASES_PER_MODULE: usize = 16;

#[derive(Debug, Clone)]
struct ArithmeticCase {
    op: Op,
    attr: u32,
    operands: Vec<Type>,
    result: Type,
}

fn cases() -> Vec<ArithmeticCase> {
    let mut cases = Vec::new();
    for &op in Op::ALL.iter().filter(|&&op| op.is_arithmetic() && !matches!(op, Op::TileTable | Op::HalfPair)) {
        let signature = op.info().signature;
        let widths = if signature.contains(['N', 'T']) { &[Type::B32, Type::B64][..] } else { &[Type::B32] };
        let modes = Round::ALL.iter().flat_map(|&round| [false, true].map(|flush| Float { round, flush }));
        // Directed rounding takes one path whatever the direction, so one op tries them all.
        let is_tried = |mode: &Float| match mode.round {
            _ if op.info().fields.is_empty() => *mode == Float::IEEE,
            _ if op == Op::FToHalf => !mode.flush,
            _ if matches!(op, Op::FIntegral | Op::FAdd) => true,
            round => round == Round::NearestEven || (round == Round::Zero && !mode.flush && gives_float(op)),
        };
        for (mode, &width) in modes.filter(is_tried).flat_map(|mode| widths.iter().map(move |width| (mode, width))) {
            let ty = |letter| match letter {
                'm' => Type::Bool,
                'w' => Type::B32,
                'd' => Type::B64,
                _ => width,
            };
            let mut operands: Vec<Type> = signature.chars().filter(|&letter| letter != '>').map(ty).collect();
            let result = operands.pop().unwrap();
            cases.push(ArithmeticCase { op, attr: mode.attr(), operands, result });
        }
    }
    cases
}

/// Bits with an exponent and a fraction near where floats of that layout change their behaviour.
fn edge_case(random: &mut Rng, layout: FloatLayout) -> u64 {
    let bias = u64::from(layout.bias());
    let fraction_bits = layout.fraction_bits;
    let precision = u64::from(fraction_bits);
    let marks = [
        0,
        0,
        0,
        precision,
        bias / 2,
        bias / 2 + precision,
        bias - 126,
        bias - 20,
        bias,
        bias,
        bias + 31,
        2 * bias + 1,
    ];
    let jitter = if random.bool() { 0 } else { random.i64(-6..=6) };
    let exponent = random.choice(marks).unwrap().saturating_add_signed(jitter).min(2 * bias + 1);
    let all = (1 << fraction_bits) - 1;
    let fractions = [0, 0, 1, all, all / 2 + 1, random.u64(..70), random.u64(..=all), random.u64(..=all)];
    exponent << fraction_bits | random.choice(fractions).unwrap() | if random.bool() { layout.sign() } else { 0 }
}

/// The dword that operand `index` of that type starts at.
fn place(ty: Type, index: usize) -> u32 {
    if ty == Type::B64 { 3 + 2 * index as u32 } else { index as u32 }
}

/// Rows of one dword for each thread: the operands, and then two for each case. With `constant`, that float is each
/// case's first or second operand, in turn.
fn function(cases: &[ArithmeticCase], constant: Option<f64>) -> Function {
    let b = Builder::new(Function::new(Info { group_size: [THREADS, 1, 1], narrowed: true, ..Info::default() }, 0));
    b.function_mut().add_block();
    let access = Access::new(Space::Buffer, 4);
    let offset = b.input(Input::LocalId, 0).shl(2);
    let rows: Vec<_> =
        (0..OPERANDS).map(|row| b.load(access, b.bool(true), offset.add(4 * THREADS * row))[0]).collect();
    for (number, case) in (0..).zip(cases) {
        let operand = |(index, &ty): (usize, &Type)| {
            let first = place(ty, index) as usize;
            let loaded = match ty {
                Type::B64 => rows[first].pack(rows[first + 1]),
                Type::Bool => rows[first].bit(0),
                _ => rows[first],
            };
            constant
                .filter(|_| index == number as usize % 2)
                .map_or(loaded, |constant| crate::ir::IntoWord::beside(constant, loaded))
        };
        let args: Vec<_> = case.operands.iter().enumerate().map(operand).collect();
        let result = Word::emit(case.op, case.result, case.attr, &args);
        let halves = match case.result {
            Type::B64 => [result.lo(), result.hi()],
            Type::Bool => [result.to_b32(), b.b32(0)],
            _ => [result, b.b32(0)],
        };
        for (row, half) in (OPERANDS + 2 * number..).zip(halves) {
            b.store(access, b.bool(true), offset.add(4 * THREADS * row), &[half]);
        }
    }
    b.exit(Op::Return, 0, &[], &[]);
    b.finish()
}

/// Whether host floats may give `actual`, by the bounds in `docs/arithmetic.md`.
fn is_within_bound(case: &ArithmeticCase, operands: &[Known], actual: u64, expected: u64) -> bool {
    let is_denormal = |value: &Known| value.fflush().bits != value.bits;
    if case.op != Op::FToHalf && operands.iter().any(is_denormal) {
        return true;
    }
    let float = |bits: u64| f32::from_bits(bits as u32);
    let layout = FloatLayout::of(case.result);
    let is_finite = |bits: u64| bits & layout.infinity() != layout.infinity();
    if !is_finite(actual) || !is_finite(expected) || (actual ^ expected) & layout.sign() != 0 {
        return false;
    }
    // The guest's own result is up to one unit from the true one.
    let is_within = |units: f32| actual.abs_diff(expected) as f32 <= units + 1.0;
    let operand = float(operands[0].bits);
    match case.op {
        Op::FDiv | Op::FRcp => is_within(2.5),
        Op::FmaOddWide => is_within(0.0),
        Op::FRsq => is_within(2.0),
        Op::FSqrt => is_within(4.5),
        Op::FExp2 => is_within(3.0 + 2.0 * operand.abs().min(128.0)),
        Op::FLog2 if (0.5..=2.0).contains(&operand) => (float(actual) - float(expected)).abs() < 2_f32.powi(-21),
        Op::FLog2 => is_within(3.0),
        _ => false,
    }
}

fn is_float_format(number: Known) -> bool {
    Format::of_buffer(number.bits as u32 & 0x7f).is_some_and(|format| format.numeric == Numeric::Float)
}

fn compare(cases: &[ArithmeticCase], constant: Option<f64>, options: &SpirvOptions) {
    let mut random = Rng::with_seed(5);
    let mut memory = vec![0; THREADS as usize * (OPERANDS as usize + 2 * CASES_PER_MODULE)];
    let cell = |row: u32, thread: u32| (row * THREADS + thread) as usize;
    for (thread, index) in (0..THREADS).flat_map(|thread| (0..3).map(move |index| (thread, index))) {
        let double = edge_case(&mut random, FloatLayout::F64);
        let row = place(Type::B64, index);
        memory[cell(index as u32, thread)] = edge_case(&mut random, FloatLayout::F32) as u32;
        memory[cell(row, thread)] = double as u32;
        memory[cell(row + 1, thread)] = (double >> 32) as u32;
    }
    let mut failures = Vec::new();
    for cases in cases.chunks(CASES_PER_MODULE) {
        let function = function(cases, constant);
        let outputs = [on_device(&function, options, 1, &region(&memory)), interpreted(&function, 1, &region(&memory))];
        for (number, case) in (0..).zip(cases) {
            failures.extend((0..THREADS).find_map(|thread| {
                let read =
                    |all: &[u32], row| u64::from(all[cell(row + 1, thread)]) << 32 | u64::from(all[cell(row, thread)]);
                let [actual, expected] = outputs.each_ref().map(|all| read(all, OPERANDS + 2 * number));
                let operands = case.operands.iter().enumerate();
                let operands: Vec<_> =
                    operands.map(|(index, &ty)| Known::new(ty, read(&memory, place(ty, index)))).collect();
                let is_nan = |bits| match case.op {
                    Op::FToHalf => bits & 0x7fff > 0x7c00,
                    Op::DecodeChannel => is_float_format(operands[2]) && f32::from_bits(bits as u32).is_nan(),
                    op => {
                        gives_float(op) && FloatLayout::of(case.result).is_nan(Known::new(case.result, bits)).bits != 0
                    }
                };
                let is_free =
                    case.op == Op::FToSInRange && operands[0].fabs().flt(2_147_483_648.0, Float::IEEE).bits == 0;
                let is_close =
                    options.float_mode == FloatMode::Host && is_within_bound(case, &operands, actual, expected);
                let is_same = actual == expected || is_nan(actual) && is_nan(expected);
                (!is_same && !is_free && !is_close)
                    .then(|| format!("{case:?} of {operands:x?} is {actual:#x}, not {expected:#x}"))
            }));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_op_matches_the_interpreter() {
    let Some(device) = device() else { return };
    compare(&cases(), None, &exact(device.profile()));
}

#[test]
fn every_op_matches_on_a_host_that_lacks_everything() {
    let Some(device) = device() else { return };
    let mut cases = cases();
    cases.retain(|case| Float::from_attr(case.attr).round == Round::NearestEven);
    compare(&cases, None, &exact(bare(device.profile())));
}

#[test]
fn quotients_and_roots_are_exact_on_a_host_that_only_estimates_them() {
    let Some(device) = device() else { return };
    let is_tried = |case: &ArithmeticCase| {
        matches!(case.op, Op::FDiv | Op::FRcp | Op::FRsq | Op::FSqrt)
            && case.result == Type::B32
            && Float::from_attr(case.attr).round == Round::NearestEven
    };
    let cases: Vec<_> = cases().into_iter().filter(is_tried).collect();
    compare(&cases, None, &exact(Profile { exact_division: false, ..device.profile() }));
}

#[test]
fn operands_that_drivers_fold_still_flush_and_keep_nans() {
    let Some(device) = device() else { return };
    let is_tried =
        |case: &ArithmeticCase| case.operands.len() > 1 && case.attr == Float::FLUSH.attr() && case.result == Type::B32;
    let cases: Vec<_> = cases().into_iter().filter(is_tried).flat_map(|case| [case.clone(), case]).collect();
    for constant in [0.0, -0.0, 1.0, -1.0, 2.0] {
        compare(&cases, Some(constant), &exact(device.profile()));
    }
}

#[test]
fn denormals_are_flushed_where_the_driver_finds_constants_of_its_own() {
    let Some(device) = device() else { return };
    let body =
        "%byte = and.b32 %x, 0xff\n%sum = fadd.b32 [flush] %byte, 0\n%size = fabs.b32 %sum\n%minus = fneg.b32 %size
        %less = fsub.b32 [flush] %minus, 2\n%zero = fsaturate.b32 %less\n%y = fsub.b32 [flush] 6, %zero
        %z = fsub.b32 [flush] %byte, %zero\n%tiny = or.b32 %zero, 0x00800000\n%w = fmul.b32 [flush] %tiny, 0x3f000000";
    check(&kernel("narrowed", 32, body, &["%y", "%z", "%w"]), &exact(device.profile()), &region(&random_dwords(128)));
}

#[test]
fn every_op_is_valid_on_every_profile() {
    if !have_program("spirv-val") {
        return;
    }
    let function = function(&cases(), None);
    for (_, profile) in Profile::NAMED {
        for mode in [FloatMode::Exact, FloatMode::Host] {
            validated(&function, &SpirvOptions::new(*profile, mode));
        }
    }
}

#[test]
fn host_floats_keep_range_finiteness_and_sign() {
    let Some(device) = device() else { return };
    // lavapipe flushes, and a composite op that keeps denormals may meet one on the way.
    let is_tried = |case: &ArithmeticCase| match case.op {
        Op::FToHalf | Op::FIntegral => true,
        Op::FDivScale | Op::FDivIsScaled | Op::FmaUnscale => false,
        op => case.attr == Float::FLUSH.attr() || op.info().fields.is_empty() && op.info().name.contains('f'),
    };
    let cases: Vec<_> = cases().into_iter().filter(is_tried).collect();
    let options = SpirvOptions::new(Profile { exact_division: false, ..device.profile() }, FloatMode::Host);
    compare(&cases, None, &options);

    let is_extreme = |case: &&ArithmeticCase| matches!(case.op, Op::FMin | Op::FMax);
    let extremes: Vec<_> = cases.iter().filter(is_extreme).flat_map(|case| [case.clone(), case.clone()]).collect();
    for constant in [0.0, -0.0, 1.0] {
        compare(&extremes, Some(constant), &options);
    }
}

#[test]
fn every_half_is_rounded_to_from_both_sides() {
    let Some(device) = device() else { return };
    let body = "%nearest = f_to_half.b32 %x\n%truncated = f_to_half.b32 [zero] %x";
    let function = kernel("narrowed", 1024, body, &["%nearest", "%truncated"]);
    // Halves at the ends of each range, and the f32s around the midpoint that follows each.
    let halves = (0..32).chain(0x3e0..0x420).chain(0x3bf0..0x3c10).chain(0x7be0..0x7c00).take(160);
    let around = |half: u16| {
        let [low, high] = [half, half + 1].map(|half| half::f16::from_bits(half).to_f32().min(65536.0));
        let middle = f32::midpoint(low, high).to_bits();
        [low.to_bits(), middle - 1, middle, middle + 1, high.to_bits() - 1, middle | 1 << 31]
    };
    let mut memory: Vec<u32> = halves.flat_map(around).collect();
    memory.resize(3 * 1024, 0);
    for mode in [FloatMode::Exact, FloatMode::Host] {
        check(&function, &SpirvOptions::new(device.profile(), mode), &region(&memory));
    }
}

/// The host-mode module for one instruction, which gives `%y` from the floats `%x` and `%w`.
fn host_text(profile: Profile, instruction: &str) -> String {
    let function = kernel("narrowed", 32, &format!("%w = not.b32 %x\n%y = {instruction}"), &["%y"]);
    text(&emit(function, &SpirvOptions::new(profile, FloatMode::Host)).unwrap())
}

#[test]
fn what_vulkan_leaves_undefined_is_guarded_unless_the_host_is_amds() {
    for op in ["frsq", "fsqrt", "fexp2", "flog2"] {
        let instruction = format!("{op}.b32 [flush] %x");
        assert!(host_text(Profile::DESKTOP, &instruction).contains("OpSelect"), "{op}");
        assert!(!host_text(Profile::AMD, &instruction).contains("OpSelect"), "{op}");
    }
    assert!(host_text(Profile::AMD, "fdiv.b32 %x, %w").contains("OpSelect"));
    assert!(!host_text(Profile::AMD, "fdiv.b32 %x, 0x40400000").contains("OpSelect"));
    assert!(!host_text(Profile::DESKTOP, "fsin.b32 %x").contains("Sin"));
    assert!(host_text(Profile::AMD, "fsin.b32 %x").contains("RoundEven"));
}

#[test]
fn the_reciprocal_in_an_integer_division_is_refined() {
    let function = |profile| {
        let function = kernel("narrowed", 32, "%y = utof.b32 %x\n%r = frcp.b32 [flush] %y", &["%r"]);
        text(&emit(function, &SpirvOptions::new(profile, FloatMode::Host)).unwrap())
    };
    assert_eq!([Profile::DESKTOP, Profile::AMD].map(|profile| function(profile).matches("Fma").count()), [2, 0]);
}

#[test]
fn host_floats_ask_for_the_guests_rounding_and_denormals() {
    for (mode, asked) in [("[flush]", "DenormFlushToZero 32"), ("", "DenormPreserve 32")] {
        for op in ["fmul", "fmin"] {
            let text = host_text(Profile::AMD, &format!("{op}.b32 {mode} %x, %w"));
            assert!(text.contains(asked) && text.contains("RoundingModeRTE 32"), "{text}");
        }
    }
    for (name, profile) in Profile::NAMED {
        let text = host_text(*profile, "f_to_half.b32 %x");
        assert!(!text.contains("PackHalf2x16"), "{name}");
        for needed in ["OpFConvert", "RoundingModeRTE 16", "DenormPreserve 16"] {
            assert_eq!(text.contains(needed), profile.float16_controls, "{name}: {needed}");
        }
    }
}

#[test]
fn a_product_for_metal_keeps_its_negative_zero() {
    let text = host_text(Profile::MOLTENVK, "fmul.b32 [unfused] %x, %w");
    assert!(!text.contains("OpFMul") && text.contains("Fma") && text.contains(" -0"), "{text}");
    let Some(device) = device() else { return };
    let products: Vec<_> = cases().into_iter().filter(|case| case.op == Op::FMul).collect();
    let mut profile = device.profile();
    profile.quirks.products_add_zero = true;
    compare(&products, None, &exact(profile));
}

#[test]
fn host_floats_are_close() {
    let Some(device) = device() else { return };
    type ExpectedResult = fn(f32) -> f32;
    let cases: [(&str, ExpectedResult); 11] = [
        ("frcp.b32 %x", f32::recip),
        ("frsq.b32 %x", |x| x.sqrt().recip()),
        ("fexp2.b32 %x", f32::exp2),
        ("flog2.b32 %x", f32::log2),
        ("fsin.b32 %x", |x| (x * std::f32::consts::TAU).sin()),
        ("fcos.b32 %x", |x| (x * std::f32::consts::TAU).cos()),
        ("ffract.b32 %x", f32::fract),
        ("fsaturate.b32 %x", |x| x.min(1.0)),
        ("fmin.b32 %x, 0x40000000", |x| x.min(2.0)),
        ("fmax.b32 %x, 0x40000000", |x| x.max(2.0)),
        ("fneg.b32 %r0", |x| -x.recip()),
    ];
    let names: Vec<_> = (0..cases.len()).map(|index| format!("%r{index}")).collect();
    let body: Vec<_> = names.iter().zip(cases).map(|(name, (text, _))| format!("{name} = {text}")).collect();
    let function = kernel("narrowed", 32, &body.join("\n"), &names.iter().map(String::as_str).collect::<Vec<_>>());
    let memory: Vec<_> = (1..=32 * 12).map(|index| (index as f32 * 0.11).to_bits()).collect();
    let output = on_device(&function, &SpirvOptions::new(device.profile(), FloatMode::Host), 1, &region(&memory));
    for ((text, expected), row) in cases.iter().zip(output.chunks(32).skip(1)) {
        for (&x, &actual) in memory.iter().zip(row) {
            assert!((expected(f32::from_bits(x)) - f32::from_bits(actual)).abs() < 1e-3, "{text}");
        }
    }
}
