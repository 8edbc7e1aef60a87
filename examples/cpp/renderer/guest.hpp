// What an emulator has once it has parsed a game's command buffers: guest memory, registers, and things to run.
#pragma once

#include <wavelift.h>

#include <cstring>
#include <vector>

namespace guest {

constexpr uint64_t kRamAddress = 0x100000000;
constexpr uint64_t kRamBytes = 1 << 20;

class Ram {
public:
    // How many bytes are mapped from an address on.
    static uint64_t mapped_from(uint64_t address) {
        return address - kRamAddress < kRamBytes ? kRamAddress + kRamBytes - address : 0;
    }

    uint8_t *at(uint64_t address) { return &bytes_.at(address - kRamAddress); }

    // A WaveliftRead, whose `user` is a Ram.
    static bool read(void *user, uint64_t address, void *into, size_t size) {
        if (size == 0 || size > mapped_from(address)) {
            return size == 0;
        }
        std::memcpy(into, static_cast<Ram *>(user)->at(address), size);
        return true;
    }

private:
    std::vector<uint8_t> bytes_ = std::vector<uint8_t>(kRamBytes);
};

using Registers = std::vector<WaveliftRegister>;

struct Program {
    uint64_t address;
    size_t bytes;
    std::vector<uint32_t> user_data;
};

struct Dispatch {
    Registers registers;
    Program kernel;
    uint32_t groups;
};

struct Draw {
    Registers registers;
    Program vertex;
    Program pixel;
    uint32_t count;
    uint32_t greatest_index;
    // 0 if it has no indices.
    uint64_t index_address;
};

} // namespace guest
