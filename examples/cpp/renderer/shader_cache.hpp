// Finds the analysed shader for a program, and resolves its resources.
#pragma once

#include "guest.hpp"

#include <wavelift.hpp>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <map>

// A shader in one dispatch or draw.
struct Use {
    const WaveliftShader *shader;
    WaveliftLaunch launch;
    const WaveliftResolved *resolved;
};

class ShaderCache {
public:
    ShaderCache(guest::Ram &ram, const WaveliftCache *cache, uint32_t alignment)
        : ram_(ram), cache_(cache), alignment_(alignment) {}

    // `launch` may already say how far the work reaches. The result is valid until the stage is used again.
    Use use(WaveliftStage stage, const guest::Program &program, const guest::Registers &registers,
            WaveliftLaunch launch = wavelift::sized<WaveliftLaunch>()) {
        launch.user_data = program.user_data.data();
        launch.user_data_count = uint32_t(program.user_data.size());
        launch.code_address = program.address;
        auto &resolved = resolved_[stage];
        if (!resolved) {
            resolved = wavelift::create(wavelift_resolved_new);
        }
        const WaveliftShader *shader = find(stage, program, registers);
        wavelift::call(wavelift_shader_resolve, shader, &launch, alignment_, &guest::Ram::read, &ram_, resolved);
        return {shader, launch, resolved.get()};
    }

private:
    struct Entry {
        wavelift::Handle<WaveliftShader> shader;
        // The registers that it depends on, with the values that it was analysed for.
        guest::Registers registers;
    };

    static uint32_t value_of(const guest::Registers &registers, uint32_t address) {
        const auto found =
            std::find_if(registers.begin(), registers.end(), [&](auto it) { return it.address == address; });
        return found == registers.end() ? 0 : found->value;
    }

    // An emulator would also drop the entries of code that the guest overwrites.
    const WaveliftShader *find(WaveliftStage stage, const guest::Program &program, const guest::Registers &registers) {
        std::vector<Entry> &entries = entries_[program.address];
        const auto is_unchanged = [&](WaveliftRegister it) { return value_of(registers, it.address) == it.value; };
        for (const Entry &entry : entries) {
            if (std::all_of(entry.registers.begin(), entry.registers.end(), is_unchanged)) {
                return entry.shader.get();
            }
        }

        auto source = wavelift::sized<WaveliftSource>();
        source.target = WAVELIFT_TARGET_GFX1013;
        source.stage = stage;
        source.wave_size = 64;
        source.code = ram_.at(program.address);
        source.code_bytes = program.bytes;
        source.registers = registers.data();
        source.register_count = registers.size();
        Entry entry;
        try {
            // If the cache had a folder, this would analyse nothing from the second boot on.
            entry.shader = wavelift::create(wavelift_cache_shader, cache_, &source);
        } catch (const wavelift::Error &) {
            std::fputs(wavelift::text(wavelift_disassemble, &source).c_str(), stderr);
            throw;
        }
        for (const uint32_t address : wavelift::list(wavelift_shader_registers, entry.shader)) {
            entry.registers.push_back({address, value_of(registers, address)});
        }
        std::printf("analysed shader %016" PRIx64 "\n", wavelift::get(wavelift_shader_hash, entry.shader).low);
        entries.push_back(std::move(entry));
        return entries.back().shader.get();
    }

    guest::Ram &ram_;
    const WaveliftCache *cache_;
    const uint32_t alignment_;
    std::map<uint64_t, std::vector<Entry>> entries_;
    std::map<WaveliftStage, wavelift::Handle<WaveliftResolved>> resolved_;
};
