//! Control flow: random reducible graphs are executed, and plain ones stay plain.

use fastrand::Rng;

use super::*;
use crate::ir::attr::Input;
use crate::ir::{Block, Builder, Dominators, Info, Sym, Type, Value};

const THREADS: u32 = 64;

/// After this many blocks a thread takes only first successors, which lead forwards.
const FUEL: u32 = 200;

/// Each block's successors, with loops as ranges of blocks that are entered only at their first.
fn random_graph(random: &mut Rng, count: usize) -> Vec<Vec<usize>> {
    let mut loops: Vec<(usize, usize)> = Vec::new();
    for header in 1..count - 1 {
        let limit = loops.iter().map(|&(_, last)| last).filter(|&last| last >= header).min().unwrap_or(count - 2);
        if random.u32(..4) == 0 {
            loops.push((header, random.usize(header..=limit)));
        }
    }
    let successors = |from: usize| {
        let may_reach = |&to: &usize| {
            let holds = |&(header, last): &(usize, usize), block| (header..=last).contains(&block);
            let mut around = loops.iter().filter(|range| holds(range, to));
            if to <= from {
                return around.any(|range| range.0 == to && holds(range, from));
            }
            around.all(|range| range.0 == to || holds(range, from))
        };
        let targets: Vec<usize> = (1..count).filter(may_reach).collect();
        let forward = targets.iter().copied().filter(|&to| to > from);
        let mut succs: Vec<_> = forward.take(2).collect();
        succs.truncate(random.usize(1..=2));
        succs.drain(..succs.len().saturating_sub(1));
        for _ in 0..random.choice([0, 1, 1, 1, 1, 3]).unwrap() {
            let is_near = random.bool();
            let near = targets.iter().filter(|to| !succs.contains(to) && (!is_near || to.abs_diff(from) < 4));
            succs.extend(random.choice(near.copied().collect::<Vec<_>>()));
        }
        if from + 1 == count || (from > 3 && random.u32(..12) == 0) { Vec::new() } else { succs }
    };
    (0..count).map(successors).collect()
}

/// A function that hashes its path, and values of the blocks that dominate each step, into one dword for each thread.
/// With `narrowed` each thread has its own path, and otherwise each workgroup.
fn walk_of(graph: &[Vec<usize>], random: &mut Rng, narrowed: bool) -> Function {
    let b = Builder::new(Function::new(
        Info { narrowed, wave: WaveSize::Wave32, group_size: [1; 3], ..Info::default() },
        0,
    ));
    for _ in graph {
        b.function_mut().add_block();
    }
    for (block, succs) in (0..).zip(graph) {
        b.set_block(Block(block));
        b.exit(Op::Return, 0, &[], &succs.iter().map(|&succ| Block(succ as u32)).collect::<Vec<_>>());
    }
    b.function_mut().reorder_blocks();
    let dominators = Dominators::new(&b.function());
    // For each block, the hash, the step count and the branch condition at its end.
    let mut states: Vec<[Sym; 3]> = Vec::new();
    let blocks = b.function().blocks.keys();
    for block in blocks {
        b.set_block(block);
        b.function_mut().blocks[block].insts.clear();
        let crate::ir::Function { blocks, .. } = &b.function().clone();
        let preds = &blocks[block].preds;
        let succs = &blocks[block].succs;
        let id = || b.input(Input::GroupId, 0).add(b.input(Input::LocalId, 0));
        let [hash, steps, flag] = match preds[..] {
            [] => [if narrowed { id() } else { b.input(Input::GroupId, 0) }, b.b32(0), b.bool(true)],
            [only] if random.bool() => states[only.0 as usize],
            _ => [Type::B32, Type::B32, Type::Bool].map(|ty| {
                let phi = b.function_mut().create(Op::Phi, ty, 0, &[], block, 0);
                b.function_mut().blocks[block].phis.push(phi);
                b.sym(phi)
            }),
        };
        let above = (0..random.u32(1..5)).fold(block, |block, _| dominators.idom(block));
        let [old, _, old_flag] = states.get(above.0 as usize).copied().unwrap_or([hash, steps, flag]);
        let hash = hash.add(old_flag.select(old, 7)).xor(flag.to_b32()).add(block.0).mul(0x9e37_79b1);
        let hash = hash.xor(hash.shr(15));
        let steps = steps.add(1);
        let strays = steps.ult(FUEL).and(hash.bit(8));
        states.push([hash, steps, strays]);
        match succs.len() {
            0 => {
                b.store(Access::new(Space::Buffer, 4), b.input(Input::HasThread, 0), id().shl(2), &[hash]);
                b.exit(Op::Return, 0, &[], &[]);
            }
            1 => b.exit(Op::Jump, 0, &[], &[]),
            2 if random.u32(..8) != 0 => b.exit(Op::Branch, 0, &[strays.not().value], &[]),
            count => {
                let cases = (1..count).map(|_| b.b32(random.u32(..4)).value);
                let args: Vec<Value> =
                    std::iter::once(steps.ult(FUEL).select(hash.and(3), 9).value).chain(cases).collect();
                b.exit(Op::Switch, 0, &args, &[]);
            }
        }
    }
    let states: Vec<_> = states.iter().map(|state| state.map(|sym| sym.value)).collect();
    let mut function = b.finish();
    for block in function.blocks.keys() {
        for (index, phi) in function.blocks[block].phis.clone().into_iter().enumerate() {
            let args: Vec<_> = function.blocks[block].preds.iter().map(|pred| states[pred.0 as usize][index]).collect();
            function.redefine(phi, Op::Phi, 0, &args);
        }
    }
    crate::ir::verify::verify(&function).unwrap();
    function
}

/// The interpreter gives each path a workgroup, since its lanes take every branch together.
fn check_walk(mut function: Function, options: &SpirvOptions) {
    let memory = region(&[0; THREADS as usize]);
    let expected = interpreted(&function, THREADS, &memory);
    let groups = if function.info.narrowed { 1 } else { THREADS };
    function.info.group_size[0] = THREADS / groups;
    assert_same(&on_device(&function, options, groups, &memory), &expected, &function);
}

#[test]
fn random_graphs_take_the_same_paths() {
    let Some(device) = device() else { return };
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let graph = random_graph(&mut random, 5 + seed as usize % 24);
        check_walk(walk_of(&graph, &mut random, seed % 4 != 0), &exact(device.profile()));
    }
}

/// `depth` ifs, each inside the one before.
fn nested_ifs(depth: usize) -> Vec<Vec<usize>> {
    let opening = (0..depth).map(|level| vec![level + 1, 2 * depth - level]);
    opening.chain((depth..2 * depth).map(|block| vec![block + 1])).chain([Vec::new()]).collect()
}

#[test]
fn graphs_too_deep_to_nest_are_laid_out_flat() {
    let Some(device) = device() else { return };
    for seed in 0..4 {
        let mut random = Rng::with_seed(seed);
        let mut graph = random_graph(&mut random, 20);
        let deep = nested_ifs(66).into_iter().map(|succs| succs.iter().map(|succ| succ + 20).collect());
        graph[19].push(20);
        graph[0].push(19);
        graph[0].dedup();
        graph.extend(deep);
        let mut profile = device.profile();
        profile.quirks.deep_nesting_is_wrong = true;
        check_walk(walk_of(&graph, &mut random, true), &exact(profile));
    }
}

fn nested_loops(depth: usize) -> Function {
    let mut text = "shader narrowed\n%c = input.b32 [user_data]\n%again = eq.bool %c, 0\njump h0\n".to_owned();
    for level in 0..depth {
        writeln!(text, "h{level}:\njump h{}", level + 1).unwrap();
    }
    writeln!(text, "h{depth}:\njump l{depth}").unwrap();
    for level in (1..=depth).rev() {
        writeln!(text, "l{level}:\nbranch %again, h{}, l{}", level - 1, level - 1).unwrap();
    }
    parse(&(text + "l0:\nreturn")).unwrap()
}

#[test]
fn deep_nesting_needs_no_stack() {
    let mut text = "shader narrowed\n%c = input.b32 [user_data]\n".to_owned();
    for level in 0..50_000 {
        writeln!(text, "%c{level} = eq.bool %c, {level}\nbranch %c{level}, i{level}, e{level}\ni{level}:").unwrap();
    }
    for level in (0..50_000).rev() {
        writeln!(text, "jump e{level}\ne{level}:").unwrap();
    }
    let functions = [parse(&(text + "return")).unwrap(), nested_loops(500), nested_loops(501)];
    let convert = move || functions.map(|function| emit(function, &SpirvOptions::default()).err());
    let errors = std::thread::Builder::new().stack_size(256 << 10).spawn(convert).unwrap().join().unwrap();
    assert_eq!(errors, [None, None, Some(crate::Error::Limit { what: "nested loops", limit: 500 })]);
}

#[test]
fn plain_shapes_need_no_variables_and_known_masks_no_selects() {
    let body = "%odd = ult.bool %x, 9
        %some = any_local.bool %odd
        branch %some, before, join
    before:
        jump loop
    loop:
        %exec = phi.bool before: %odd, loop: %more
        %n = phi.b32 before: %x, loop: %next
        %sum = add.b32 %n, 3
        %next = select.b32 %exec, %sum, %n
        %small = ult.bool %next, 50
        %more = and.bool %exec, %small
        %again = any_local.bool %more
        branch %again, loop, after
    after:
        store [buffer bytes=4] %odd, %at, %next
        jump join
    join:
        %result = phi.b32 entry: 0, after: %next";
    let function = kernel("narrowed\nentry:", 64, body, &["%result"]);
    let text = text(&emit(function, &SpirvOptions::default()).unwrap());
    let counts = ["OpSelectionMerge", "OpLoopMerge", "OpPhi", "OpSelect ", "Function  %", "GroupNonUniform"];
    assert_eq!(counts.map(|word| text.matches(word).count()), [1, 1, 2, 0, 1, 0], "{text}");
}

#[test]
fn a_bound_ends_an_endless_loop() {
    let Some(device) = device() else { return };
    let text =
        "shader x=1 narrowed\nentry:\njump loop\nloop:\n%n = phi.b32 entry: 0, loop: %next\n%next = add.b32 %n, 1
        store [buffer bytes=4] true, 0, %next\njump loop";
    let options = SpirvOptions { loop_bound: Some(1000), ..exact(device.profile()) };
    assert_eq!(on_device(&parse(text).unwrap(), &options, 1, &region(&[0])), [1000]);
}
