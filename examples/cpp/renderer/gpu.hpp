// The Vulkan plumbing that any renderer has. Only opening the device has to do with wavelift.
#pragma once

#include <vulkan/vulkan.h>
#include <wavelift.hpp>

#include <cstring>
#include <functional>
#include <vector>

inline void expect(bool condition, const char *message) {
    if (!condition) {
        throw std::runtime_error(message);
    }
}

inline void check_vk(VkResult result) {
    if (result != VK_SUCCESS) {
        throw std::runtime_error("Vulkan failed with error " + std::to_string(result));
    }
}

template <class T> T vk_struct(VkStructureType type) {
    T value{};
    value.sType = type;
    return value;
}

// A buffer that the host can read and write. It starts as zeros.
struct Buffer {
    VkBuffer handle;
    VkDeviceAddress address;
    uint8_t *bytes;
    VkDeviceSize size;

    VkDescriptorBufferInfo whole() const { return {handle, 0, size}; }
};

// To stay short, it waits for each submission, keeps every object to the end, and has all images in the general layout.
class Gpu {
public:
    VkDevice device;
    wavelift::Handle<WaveliftProfile> profile;

    // `without` names features to leave off, as a renderer does for those that it does not trust.
    explicit Gpu(const std::vector<const char *> &without) {
        auto application = vk_struct<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
        application.apiVersion = VK_API_VERSION_1_2;
        auto instance_info = vk_struct<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
        instance_info.pApplicationInfo = &application;
        check_vk(vkCreateInstance(&instance_info, nullptr, &instance_));
        uint32_t count = 1;
        expect(vkEnumeratePhysicalDevices(instance_, &count, &physical_) >= 0 && count == 1,
               "there is no Vulkan device");

        // No shader exists yet, so the device gets all that any shader may need.
        profile = wavelift::create(wavelift_profile_from_vulkan, reinterpret_cast<void *>(vkGetInstanceProcAddr),
                                   instance_, physical_);
        for (const char *feature : without) {
            wavelift::call(wavelift_profile_set, profile, feature, "false");
        }
        const auto chain = wavelift::create(wavelift_feature_chain_new, profile);
        const auto wanted = wavelift::get(wavelift_feature_chain_info, chain);
        const float priority = 1;
        auto queue_info = vk_struct<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
        queue_info.queueFamilyIndex = queue_family();
        queue_info.queueCount = 1;
        queue_info.pQueuePriorities = &priority;
        auto device_info = vk_struct<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
        device_info.pNext = wanted.features;
        device_info.queueCreateInfoCount = 1;
        device_info.pQueueCreateInfos = &queue_info;
        device_info.enabledExtensionCount = wanted.extension_count;
        device_info.ppEnabledExtensionNames = wanted.extensions;
        check_vk(vkCreateDevice(physical_, &device_info, nullptr, &device));
        // Whatever the create-info has come to hold, modules will use nothing else.
        wavelift::call(wavelift_profile_keep_enabled, profile, &device_info);

        vkGetDeviceQueue(device, queue_info.queueFamilyIndex, 0, &queue_);
        auto pool_info = vk_struct<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
        pool_info.queueFamilyIndex = queue_info.queueFamilyIndex;
        pool_ = make(vkCreateCommandPool, vkDestroyCommandPool, pool_info);
    }

    Gpu(const Gpu &) = delete;

    ~Gpu() {
        for (; !destructors_.empty(); destructors_.pop_back()) {
            destructors_.back()();
        }
        vkDestroyDevice(device, nullptr);
        vkDestroyInstance(instance_, nullptr);
    }

    template <class T> using Destroy = void(VKAPI_PTR *)(VkDevice, T, const VkAllocationCallbacks *);

    template <class T> T own(T object, Destroy<T> destroy) {
        destructors_.push_back([this, object, destroy] { destroy(device, object, nullptr); });
        return object;
    }

    template <class Create, class T, class Info> T make(Create create, Destroy<T> destroy, const Info &info) {
        T object;
        check_vk(create(device, &info, nullptr, &object));
        return own(object, destroy);
    }

    Buffer buffer(VkDeviceSize size) {
        auto info = vk_struct<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
        info.size = size;
        info.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                     VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                     VK_BUFFER_USAGE_INDEX_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT |
                     VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
        auto address_info = vk_struct<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
        address_info.buffer = make(vkCreateBuffer, vkDestroyBuffer, info);
        VkMemoryRequirements needs;
        vkGetBufferMemoryRequirements(device, address_info.buffer, &needs);
        const auto memory = allocate(needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
        check_vk(vkBindBufferMemory(device, address_info.buffer, memory, 0));
        void *bytes;
        check_vk(vkMapMemory(device, memory, 0, size, 0, &bytes));
        std::memset(bytes, 0, size);
        return {address_info.buffer, vkGetBufferDeviceAddress(device, &address_info), static_cast<uint8_t *>(bytes),
                size};
    }

    VkImage image(const VkImageCreateInfo &info, VkImageAspectFlags aspect) {
        auto barrier = vk_struct<VkImageMemoryBarrier>(VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER);
        barrier.image = make(vkCreateImage, vkDestroyImage, info);
        barrier.newLayout = VK_IMAGE_LAYOUT_GENERAL;
        barrier.subresourceRange = {aspect, 0, info.mipLevels, 0, info.arrayLayers};
        VkMemoryRequirements needs;
        vkGetImageMemoryRequirements(device, barrier.image, &needs);
        check_vk(vkBindImageMemory(device, barrier.image, allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), 0));
        submit([&](VkCommandBuffer commands) {
            const auto all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
            vkCmdPipelineBarrier(commands, all, all, 0, 0, nullptr, 0, nullptr, 1, &barrier);
        });
        return barrier.image;
    }

    static void barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkAccessFlags written,
                        VkPipelineStageFlags to, VkAccessFlags used) {
        auto barrier = vk_struct<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
        barrier.srcAccessMask = written;
        barrier.dstAccessMask = used;
        vkCmdPipelineBarrier(commands, from, to, 0, 1, &barrier, 0, nullptr, 0, nullptr);
    }

    // Makes all that has been written visible to later commands and to the host.
    static void full_barrier(VkCommandBuffer commands) {
        const auto all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
        barrier(commands, all, VK_ACCESS_MEMORY_WRITE_BIT, all | VK_PIPELINE_STAGE_HOST_BIT,
                VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT);
    }

    void submit(const std::function<void(VkCommandBuffer)> &record) {
        auto info = vk_struct<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
        info.commandPool = pool_;
        info.commandBufferCount = 1;
        VkCommandBuffer commands;
        check_vk(vkAllocateCommandBuffers(device, &info, &commands));
        const auto begin = vk_struct<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
        check_vk(vkBeginCommandBuffer(commands, &begin));
        record(commands);
        full_barrier(commands);
        check_vk(vkEndCommandBuffer(commands));
        auto submit = vk_struct<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
        submit.commandBufferCount = 1;
        submit.pCommandBuffers = &commands;
        check_vk(vkQueueSubmit(queue_, 1, &submit, VK_NULL_HANDLE));
        check_vk(vkQueueWaitIdle(queue_));
        vkFreeCommandBuffers(device, pool_, 1, &commands);
    }

private:
    uint32_t queue_family() const {
        VkQueueFamilyProperties families[16];
        uint32_t count = 16;
        vkGetPhysicalDeviceQueueFamilyProperties(physical_, &count, families);
        const VkQueueFlags both = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT;
        for (uint32_t family = 0; family < count; ++family) {
            if ((families[family].queueFlags & both) == both) {
                return family;
            }
        }
        throw std::runtime_error("the device cannot draw");
    }

    VkDeviceMemory allocate(const VkMemoryRequirements &needs, VkMemoryPropertyFlags wanted) {
        VkPhysicalDeviceMemoryProperties memory;
        vkGetPhysicalDeviceMemoryProperties(physical_, &memory);
        auto flags = vk_struct<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
        flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
        for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
            if ((needs.memoryTypeBits >> type & 1) != 0 &&
                (memory.memoryTypes[type].propertyFlags & wanted) == wanted) {
                const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, type};
                return make(vkAllocateMemory, vkFreeMemory, info);
            }
        }
        throw std::runtime_error("the device has no suitable memory");
    }

    VkInstance instance_;
    VkPhysicalDevice physical_;
    VkQueue queue_;
    VkCommandPool pool_;
    std::vector<std::function<void()>> destructors_;
};
