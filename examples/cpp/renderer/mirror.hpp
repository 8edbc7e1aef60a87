// The device's copy of guest memory. A page is uploaded when a binding covers it, or once a shader has missed it.
#pragma once

#include "gpu.hpp"
#include "guest.hpp"

#include <algorithm>

class Mirror {
public:
    static constexpr uint32_t kPageBits = 14, kAddressBits = 33;
    static constexpr uint64_t kPageBytes = 1 << kPageBits, kPages = uint64_t{1} << (kAddressBits - kPageBits);

    // The device address of each guest page, or 0.
    const Buffer table;
    // For each 32 pages, a word with the bits of those that shaders have missed, and one for those that they have
    // written.
    const Buffer marks;

    Mirror(Gpu &gpu, guest::Ram &ram)
        : table(gpu.buffer(kPages * sizeof(VkDeviceAddress))), marks(gpu.buffer(kPages / 32 * sizeof(Marks))),
          ram_(ram), copy_(gpu.buffer(guest::kRamBytes)) {}

    // Where the device has a range of guest memory, as far as that is mapped.
    VkDescriptorBufferInfo hold(WaveliftBufferRange range) {
        const uint64_t bytes = std::min(range.bytes, guest::Ram::mapped_from(range.address));
        if (bytes == 0) {
            return {copy_.handle, 0, 0};
        }
        for (uint64_t page = range.address >> kPageBits; page <= (range.address + bytes - 1) >> kPageBits; ++page) {
            upload(page);
        }
        return {copy_.handle, range.address - guest::kRamAddress, bytes};
    }

    // Uploads the pages that shaders have missed and that the guest has. Gives their number.
    uint32_t serve_misses() {
        uint32_t served = 0;
        take(&Marks::missed, [&](uint64_t page) { served += upload(page); });
        return served;
    }

    // Gives the guest the pages that shaders have written.
    void write_back() {
        take(&Marks::written, [&](uint64_t page) {
            std::memcpy(ram_.at(page << kPageBits), copy_.bytes + offset_of(page), kPageBytes);
        });
    }

private:
    struct Marks {
        uint32_t missed, written;
    };

    static uint64_t offset_of(uint64_t page) { return (page << kPageBits) - guest::kRamAddress; }

    // An emulator would also watch the page now, and clear its entry when the guest's processor writes to it.
    bool upload(uint64_t page) {
        auto *entries = reinterpret_cast<VkDeviceAddress *>(table.bytes);
        if (guest::Ram::mapped_from(page << kPageBits) == 0 || entries[page] != 0) {
            return false;
        }
        std::memcpy(copy_.bytes + offset_of(page), ram_.at(page << kPageBits), kPageBytes);
        entries[page] = copy_.address + offset_of(page);
        return true;
    }

    // Visits each page that has one kind of mark, and clears that.
    template <class Visit> void take(uint32_t Marks::*kind, Visit visit) {
        auto *all = reinterpret_cast<Marks *>(marks.bytes);
        for (uint64_t first = 0; first < kPages; first += 32) {
            uint32_t &bits = all[first / 32].*kind;
            for (uint64_t page = first; bits != 0; ++page, bits >>= 1) {
                if ((bits & 1) != 0) {
                    visit(page);
                }
            }
        }
    }

    guest::Ram &ram_;
    const Buffer copy_;
};
