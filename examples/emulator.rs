//! How an emulator uses wavelift: it analyses a shader once, resolves its resources for each use, takes the SPIR-V
//! from a cache, and can run the same shader on the CPU. `examples/cpp/emulator.cpp` is the same in C++.

use std::sync::Arc;

use wavelift::{
    Cache, Engine, FloatMode, Launch, Memory, Module, Profile, Register, Registers, Resolved, Resource, Shader, Source,
    SpirvOptions, Stage, Target, WaveSize,
};

/// A game's buffer fill. s[0:3] is the buffer, s4 the value and s5 the workgroup's id.
#[rustfmt::skip]
const FILL: [u32; 6] = [
    0xd543_0000, 0x0401_8005, // v_mad_u32_u24 v0, s5, 64, v0
    0x7e02_0204,              // v_mov_b32 v1, s4
    0xe070_2000, 0x8000_0100, // buffer_store_dword v1, v0, s[0:3], 0 idxen
    0xbf81_0000,              // s_endpgm
];
const CODE_ADDRESS: u64 = 0x2000_0000;
const RAM_ADDRESS: u64 = 0x1_0000_0000;
/// The device's `minStorageBufferOffsetAlignment`.
const ALIGNMENT: u32 = 64;

/// The user data with which the game fills `dwords` dwords at `address`.
fn fill(address: u64, dwords: u32, value: u32) -> Launch<'static> {
    let stride = 4;
    Launch::new(&[address as u32, (address >> 32) as u32 | stride << 16, dwords, 0x1101_4fac, value], CODE_ADDRESS)
}

fn main() -> wavelift::Result<()> {
    let mut ram = vec![0_u8; 4096];
    let mut memory = Memory::new();
    memory.map(RAM_ADDRESS, &mut ram)?;

    // Once for each shader.
    let mut registers = Registers::new();
    registers.set(Register::ComputePgmRsrc2, 5 << 1 | 1 << 7).set(Register::ComputeNumThreadX, 64);
    let code = FILL.map(u32::to_le_bytes).concat();
    let shader = Shader::analyse(&Source::new(&code, Target::Gfx1013, Stage::Compute, WaveSize::Wave64, &registers))?;

    // For each use. The two differ in address, size and value, and none of those is in the key.
    let cache = Cache::new(64 << 20);
    let options = SpirvOptions::new(Profile::NVIDIA, FloatMode::Host);
    let mut resolved = Resolved::default();
    let launches = [fill(RAM_ADDRESS, 256, 0x1111_1111), fill(RAM_ADDRESS + 2048, 100, 0xc0ff_ee00)];
    let mut modules = Vec::new();
    for launch in &launches {
        shader.resolve(launch, ALIGNMENT, &memory, &mut resolved)?;
        let module = cache.module(&shader, resolved.key(), &options)?;
        bind(&module, launch, &resolved);
        modules.push(module);
    }
    assert!(Arc::ptr_eq(&modules[0], &modules[1]));
    println!("both use one module of {} words: {:?}", modules[0].words.len(), cache.statistics());

    // The second fill, on the CPU. Its 128 threads are more than the buffer has room for.
    let program = shader.compile(resolved.key(), Engine::best())?;
    program.dispatch(&launches[1], [2, 1, 1], &mut memory, 1)?;
    for (index, dword) in ram.chunks(4).enumerate() {
        let want: u32 = if (512..612).contains(&index) { 0xc0ff_ee00 } else { 0 };
        assert_eq!(dword, want.to_le_bytes());
    }
    println!("filled 100 dwords on the CPU with {}", program.engine().name());
    Ok(())
}

/// A renderer would write descriptors and push constants here.
fn bind(module: &Module, launch: &Launch, resolved: &Resolved) {
    for binding in &module.reflection.bindings {
        if let Resource::Buffer(index) = binding.resource
            && let Some(range) = resolved.buffer(index)
        {
            println!("binding {}: {} bytes at {:#x}", binding.binding, range.size, range.address);
        }
    }
    println!("push constants: {:x?}", module.push_constants(launch, resolved).collect::<Vec<_>>());
}
