// How an emulator uses wavelift: it analyses a shader once, resolves its resources for each use, takes the SPIR-V from
// a cache, and can run the same shader on the CPU. examples/emulator.rs is the same in Rust.

#include <wavelift.hpp>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <stdexcept>
#include <vector>

namespace {

using wavelift::call, wavelift::create, wavelift::get, wavelift::sized;

// A game's buffer fill. s[0:3] is the buffer, s4 the value and s5 the workgroup's id.
constexpr uint32_t kFill[] = {
    0xd5430000, 0x04018005, // v_mad_u32_u24 v0, s5, 64, v0
    0x7e020204,             // v_mov_b32 v1, s4
    0xe0702000, 0x80000100, // buffer_store_dword v1, v0, s[0:3], 0 idxen
    0xbf810000,             // s_endpgm
};
constexpr WaveliftRegister kRegisters[] = {
    {WAVELIFT_REG_COMPUTE_PGM_RSRC2, 5 << 1 | 1 << 7}, // USER_SGPR, TGID_X_EN
    {WAVELIFT_REG_COMPUTE_NUM_THREAD_X, 64},
};
constexpr uint64_t kCodeAddress = 0x20000000;
constexpr uint64_t kRamAddress = 0x100000000;
// The device's minStorageBufferOffsetAlignment.
constexpr uint32_t kAlignment = 64;

void expect(bool condition, const char *message) {
    if (!condition) {
        throw std::runtime_error(message);
    }
}

using UserData = std::array<uint32_t, 5>;

// The user data with which the game fills `dwords` dwords at `address`.
UserData fill(uint64_t address, uint32_t dwords, uint32_t value) {
    const uint32_t stride = 4;
    return {uint32_t(address), uint32_t(address >> 32) | stride << 16, dwords, 0x11014fac, value};
}

WaveliftLaunch launch_with(const UserData &user_data) {
    auto launch = sized<WaveliftLaunch>();
    launch.user_data = user_data.data();
    launch.user_data_count = uint32_t(user_data.size());
    launch.code_address = kCodeAddress;
    return launch;
}

// A renderer would write descriptors and push constants here.
void bind(const WaveliftModule *module, const WaveliftLaunch &launch, const WaveliftResolved *resolved) {
    const auto reflection = get(wavelift_module_reflection, module);
    expect(reflection.spirv.data[0] == 0x07230203, "the module is not SPIR-V");
    for (uint32_t index = 0; index < reflection.binding_count; ++index) {
        const auto binding = get(wavelift_module_binding, module, index);
        if (binding.resource == WAVELIFT_RESOURCE_BUFFER) {
            const auto range = get(wavelift_resolved_buffer, resolved, binding.descriptor);
            std::printf("binding %u: %" PRIu64 " bytes at %#" PRIx64 "\n", binding.binding, range.bytes, range.address);
        }
    }
    std::vector<uint32_t> words(reflection.push_constant_words + reflection.overflow_words);
    call(wavelift_module_runtime_words, module, &launch, resolved, words.data(), words.size());
    std::printf("push constants:");
    for (uint32_t index = 0; index < reflection.push_constant_words; ++index) {
        std::printf(" %x", words[index]);
    }
    std::printf("\n");
}

void run() {
    const auto log = [](void *, WaveliftLogLevel, const char *line) { std::fprintf(stderr, "wavelift: %s\n", line); };
    call(wavelift_set_log, WAVELIFT_LOG_INFO, log, nullptr);

    std::vector<uint32_t> ram(1024);
    const auto memory = create(wavelift_memory_new);
    call(wavelift_memory_map, memory, kRamAddress, ram.data(), 4 * ram.size(), true);

    // Once for each shader.
    auto source = sized<WaveliftSource>();
    source.target = WAVELIFT_TARGET_GFX1013;
    source.stage = WAVELIFT_STAGE_COMPUTE;
    source.wave_size = 64;
    source.code = kFill;
    source.code_bytes = sizeof kFill;
    source.registers = kRegisters;
    source.register_count = std::size(kRegisters);
    const auto shader = create(wavelift_shader_analyse, &source);

    // For each use. The two differ in address, size and value, and none of those is in the key.
    const auto cache = create(wavelift_cache_new, 64 << 20, nullptr, 0);
    const auto profile = create(wavelift_profile_named, "nvidia");
    auto options = sized<WaveliftSpirvOptions>();
    options.profile = profile.get();
    options.push_constant_bytes = 128;
    const auto resolved = create(wavelift_resolved_new);
    const UserData uses[] = {fill(kRamAddress, 256, 0x11111111), fill(kRamAddress + 2048, 100, 0xc0ffee00)};
    std::vector<wavelift::Handle<const WaveliftModule>> modules;
    for (const auto &user_data : uses) {
        const auto launch = launch_with(user_data);
        call(wavelift_shader_resolve, shader, &launch, kAlignment, wavelift_memory_read, memory, resolved);
        modules.push_back(create(wavelift_cache_module, cache, shader, resolved, &options));
        bind(modules.back().get(), launch, resolved.get());
    }
    expect(modules[0] == modules[1], "the two uses have different modules");
    std::printf("both use one module\n");

    // The second fill, on the CPU. Its 128 threads are more than the buffer has room for.
    const auto program = create(wavelift_shader_compile, shader, resolved, WAVELIFT_ENGINE_BEST);
    const auto launch = launch_with(uses[1]);
    call(wavelift_program_dispatch, program, &launch, 2, 1, 1, memory, 1);
    for (size_t index = 0; index < ram.size(); ++index) {
        expect(ram[index] == (index >= 512 && index < 612 ? 0xc0ffee00 : 0), "the fill is wrong");
    }
    std::printf("filled 100 dwords on the CPU\n");
}

} // namespace

int main() {
    try {
        run();
    } catch (const std::exception &error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 1;
    }
}
