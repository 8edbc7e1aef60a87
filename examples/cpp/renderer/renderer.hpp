// Runs the guest's dispatches and draws.
#pragma once

#include "mirror.hpp"
#include "pipeline.hpp"
#include "shader_cache.hpp"
#include "textures.hpp"

class Renderer {
public:
    Renderer(Gpu &gpu, guest::Ram &ram, const Screen &screen)
        : gpu_(gpu), screen_(screen), alignment_(wavelift::get(wavelift_profile_info, gpu.profile).buffer_alignment),
          shaders_(ram, cache_.get(), alignment_), mirror_(gpu, ram), textures_(gpu, ram),
          faults_(gpu.buffer(sizeof(WaveliftFaultRecord))) {
        options_.profile = gpu.profile.get();
        options_.push_constant_bytes = 128;
        options_.color_types[0] = WAVELIFT_COLOR_NORMALIZED_8;
        options_.uniform_buffers = true;
        options_.page_bits = Mirror::kPageBits;
        options_.address_bits = Mirror::kAddressBits;
        options_.marks_page_misses = true;
        options_.marks_page_writes = true;

        const VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 128},
                                              {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 32},
                                              {VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, 32},
                                              {VK_DESCRIPTOR_TYPE_SAMPLER, 32}};
        const VkDescriptorPoolCreateInfo info{
            VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, 8, uint32_t(std::size(sizes)), sizes};
        pool_ = gpu.make(vkCreateDescriptorPool, vkDestroyDescriptorPool, info);
    }

    void dispatch(const guest::Dispatch &dispatch) {
        const Use use = shaders_.use(WAVELIFT_STAGE_COMPUTE, dispatch.kernel, dispatch.registers);
        auto options = options_;
        options.report_faults = true;
        // The cache gives the same pointer for as long as we hold the module, so that can key the pipeline.
        auto module = wavelift::create(wavelift_cache_module, cache_, use.shader, use.resolved, &options);
        std::vector<Pipeline> &pipelines = pipelines_[module.get()];
        if (pipelines.empty()) {
            pipelines.push_back({gpu_, screen_, {{module.get(), VK_SHADER_STAGE_COMPUTE_BIT}}, {}});
            modules_.push_back(std::move(module));
        }
        const Pipeline &pipeline = pipelines[0];
        const Work work{{{WAVELIFT_STAGE_COMPUTE, use}}};
        check_vk(vkResetDescriptorPool(gpu_.device, pool_, 0));
        const VkDescriptorSet set = make_set(pipeline, work);

        // A page that is missed reads as zeros. This kernel does not read what it writes, so it can simply run again.
        for (bool has_missed = true; has_missed;) {
            std::memset(faults_.bytes, 0, faults_.size);
            gpu_.submit([&](VkCommandBuffer commands) {
                bind(commands, pipeline, set, work, 0);
                vkCmdDispatch(commands, dispatch.groups, 1, 1);
            });
            const uint32_t served = mirror_.serve_misses();
            std::printf("the dispatch missed %u of the guest's pages\n", served);
            has_missed = served != 0;
        }
        // What is still missed is no guest memory. This throws the error that the CPU would give.
        wavelift::call(wavelift_shader_check_fault, use.shader, use.resolved,
                       reinterpret_cast<WaveliftFaultRecord *>(faults_.bytes));
        mirror_.write_back();
    }

    void draw(const guest::Draw &draw) {
        wavelift::call(wavelift_fixed_function_set, fixed_, draw.registers.data(), draw.registers.size(),
                       screen_.size.width, screen_.size.height);
        const auto viewport = wavelift::get(wavelift_fixed_function_viewport, fixed_, 0);
        auto options = options_;
        options.fixed_function = fixed_.get();

        // With the draw's counts, resolving names only the memory that its vertices reach.
        const uint32_t vertex_indices[2] = {0, draw.greatest_index};
        auto launch = wavelift::sized<WaveliftLaunch>();
        launch.vertex_indices = &vertex_indices;
        launch.instances = 1;
        launch.fixed_function = fixed_.get();
        const Use vertex = shaders_.use(WAVELIFT_STAGE_VERTEX, draw.vertex, draw.registers, launch);
        const Use pixel = shaders_.use(WAVELIFT_STAGE_PIXEL, draw.pixel, draw.registers);
        const auto assembly = wavelift::create(wavelift_assembly_new, draw.registers.data(), draw.registers.size(),
                                               draw.index_address != 0);
        auto request = wavelift::sized<WaveliftPlanRequest>();
        request.vertex = vertex.shader;
        request.vertex_resolved = vertex.resolved;
        request.pixel = pixel.shader;
        request.pixel_resolved = pixel.resolved;
        request.assembly = assembly.get();
        request.options = &options;
        const WaveliftPlan *plan =
            prepare(wavelift::create(wavelift_cache_plan, cache_, &request), viewport.depth_clamp);
        const std::vector<Pipeline> &pipelines = pipelines_[plan];

        auto call = wavelift::sized<WaveliftDrawCall>();
        call.vertices = draw.count;
        call.instances = 1;
        call.index_address = draw.index_address;
        wavelift::call(wavelift_plan_record, plan, &call, alignment_, recording_);
        Work work{{{WAVELIFT_STAGE_VERTEX, vertex}, {WAVELIFT_STAGE_PIXEL, pixel}},
                  recording_.get(),
                  wavelift::get(wavelift_recording_info, recording_)};
        if (work.draw.temporary_bytes > temporary_.size) {
            temporary_ = gpu_.buffer(work.draw.temporary_bytes);
        }
        check_vk(vkResetDescriptorPool(gpu_.device, pool_, 0));
        std::vector<VkDescriptorSet> sets;
        for (const Pipeline &pipeline : pipelines) {
            sets.push_back(make_set(pipeline, work));
        }
        const uint32_t index_bytes = wavelift::get(wavelift_assembly_info, assembly).index_bytes;
        const auto indices = mirror_.hold({draw.index_address, uint64_t{draw.count} * index_bytes});

        gpu_.submit([&](VkCommandBuffer commands) {
            const auto [x, y, width, height, min_depth, max_depth] = viewport.viewport;
            const VkViewport area{x, y, width, height, min_depth, max_depth};
            vkCmdSetViewport(commands, 0, 1, &area);
            if (index_bytes > 1) {
                vkCmdBindIndexBuffer(commands, indices.buffer, indices.offset,
                                     index_bytes == 2 ? VK_INDEX_TYPE_UINT16 : VK_INDEX_TYPE_UINT32);
            }
            for (uint32_t index = 0; index < work.draw.step_count; ++index) {
                const auto step = wavelift::get(wavelift_recording_step, recording_, index);
                if (step.source_stages != 0) {
                    Gpu::barrier(commands, step.source_stages, step.source_access, step.destination_stages,
                                 step.destination_access);
                }
                bind(commands, pipelines[step.pass], sets[step.pass], work, index);
                record(commands, step);
            }
        });
    }

private:
    // What the modules of one dispatch or draw are given.
    struct Work {
        std::map<WaveliftStage, Use> uses;
        const WaveliftRecording *recording = nullptr;
        WaveliftRecordingInfo draw{};

        // A module's push constants, and behind them the words that did not fit.
        std::vector<uint32_t> words(const Pipeline::Stage &stage, uint32_t step) const {
            const Use &use = uses.at(stage.reflection.stage);
            std::vector<uint32_t> all(stage.reflection.push_constant_words + stage.reflection.overflow_words);
            if (recording != nullptr) {
                wavelift::call(wavelift_recording_runtime_words, recording, step, stage.module, &use.launch,
                               use.resolved, all.data(), all.size());
            } else {
                wavelift::call(wavelift_module_runtime_words, stage.module, &use.launch, use.resolved, all.data(),
                               all.size());
            }
            return all;
        }
    };

    // Makes a pipeline for each pass of a plan that is new, and keeps the plan.
    const WaveliftPlan *prepare(wavelift::Handle<const WaveliftPlan> owned, bool clamps_depth) {
        const WaveliftPlan *plan = owned.get();
        std::vector<Pipeline> &pipelines = pipelines_[plan];
        if (!pipelines.empty()) {
            return plan;
        }
        plans_.push_back(std::move(owned));
        const auto info = wavelift::get(wavelift_plan_info, plan);
        const char *const ways[] = {"a plain vertex shader", "a mesh shader", "a compute pass"};
        std::printf("planned a draw with %s\n", ways[info.way]);
        for (uint32_t index = 0; index < info.pass_count; ++index) {
            const auto pass = wavelift::get(wavelift_plan_pass, plan, index);
            std::vector<Pipeline::Stage> stages;
            for (uint32_t module = 0; module < pass.module_count; ++module) {
                const auto own = wavelift::get(wavelift_plan_module, plan, index, module);
                stages.push_back({own.module, VkShaderStageFlagBits(own.vulkan_stage)});
            }
            pipelines.push_back({gpu_, screen_, stages, {pass, clamps_depth}});
        }
        return plan;
    }

    VkDescriptorSet make_set(const Pipeline &pipeline, const Work &work) {
        const VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, pool_, 1,
                                               &pipeline.set_layout};
        VkDescriptorSet set;
        check_vk(vkAllocateDescriptorSets(gpu_.device, &info, &set));
        for (const Pipeline::Stage &stage : pipeline.stages) {
            const WaveliftResolved *resolved = work.uses.at(stage.reflection.stage).resolved;
            for (uint32_t index = 0; index < stage.reflection.binding_count; ++index) {
                const auto binding = wavelift::get(wavelift_module_binding, stage.module, index);
                const auto words = [&] {
                    return wavelift::get(wavelift_resolved_descriptor, resolved, binding.descriptor);
                };
                VkDescriptorImageInfo image{VK_NULL_HANDLE, VK_NULL_HANDLE, VK_IMAGE_LAYOUT_GENERAL};
                VkDescriptorBufferInfo buffer{};
                if (binding.resource == WAVELIFT_RESOURCE_IMAGE) {
                    image.imageView = textures_.view(words(), binding.view);
                } else if (binding.resource == WAVELIFT_RESOURCE_SAMPLER) {
                    image.sampler = textures_.sampler(words(), binding.sampler_usage);
                } else {
                    buffer = find_buffer(stage, binding, work);
                    wavelift::call(wavelift_module_buffer_info, stage.module, index, &buffer);
                }
                const VkWriteDescriptorSet write{
                    VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,    nullptr, set,     binding.binding, 0, 1,
                    VkDescriptorType(binding.descriptor_type), &image,  &buffer, nullptr};
                vkUpdateDescriptorSets(gpu_.device, 1, &write, 0, nullptr);
            }
        }
        return set;
    }

    VkDescriptorBufferInfo find_buffer(const Pipeline::Stage &stage, const WaveliftBinding &binding, const Work &work) {
        switch (binding.resource) {
        case WAVELIFT_RESOURCE_BUFFER:
        case WAVELIFT_RESOURCE_UNIFORM_BUFFER:
            return mirror_.hold(wavelift::get(wavelift_resolved_buffer, work.uses.at(stage.reflection.stage).resolved,
                                              binding.descriptor));
        case WAVELIFT_RESOURCE_INDICES:
            return mirror_.hold(work.draw.indices);
        case WAVELIFT_RESOURCE_TEMPORARY:
            return temporary_.whole();
        case WAVELIFT_RESOURCE_PAGE_TABLE:
            return mirror_.table.whole();
        case WAVELIFT_RESOURCE_PAGE_MARKS:
            return mirror_.marks.whole();
        case WAVELIFT_RESOURCE_FAULTS:
            return faults_.whole();
        case WAVELIFT_RESOURCE_OVERFLOW: {
            const Buffer overflow = gpu_.buffer(4 * stage.reflection.overflow_words);
            std::memcpy(overflow.bytes, &work.words(stage, 0)[stage.reflection.push_constant_words], overflow.size);
            return overflow.whole();
        }
        default:
            throw std::runtime_error("this renderer does not bind resource " + std::to_string(binding.resource));
        }
    }

    static void bind(VkCommandBuffer commands, const Pipeline &pipeline, VkDescriptorSet set, const Work &work,
                     uint32_t step) {
        vkCmdBindPipeline(commands, pipeline.point, pipeline.handle);
        vkCmdBindDescriptorSets(commands, pipeline.point, pipeline.layout, 0, 1, &set, 0, nullptr);
        for (const Pipeline::Stage &stage : pipeline.stages) {
            const VkPushConstantRange &range = stage.push_constants;
            if (range.size != 0) {
                vkCmdPushConstants(commands, pipeline.layout, stage.flag, range.offset, range.size,
                                   work.words(stage, step).data());
            }
        }
    }

    void record(VkCommandBuffer commands, const WaveliftStep &step) const {
        switch (step.command) {
        case WAVELIFT_COMMAND_DISPATCH:
            return vkCmdDispatch(commands, step.count, 1, 1);
        case WAVELIFT_COMMAND_DISPATCH_INDIRECT:
            return vkCmdDispatchIndirect(commands, temporary_.handle, step.offset);
        }
        screen_.begin(commands);
        switch (step.command) {
        case WAVELIFT_COMMAND_DRAW:
            vkCmdDraw(commands, step.count, step.instances, 0, 0);
            break;
        case WAVELIFT_COMMAND_DRAW_INDIRECT:
            vkCmdDrawIndirect(commands, temporary_.handle, step.offset, 1, 0);
            break;
        case WAVELIFT_COMMAND_DRAW_INDEXED:
            vkCmdDrawIndexed(commands, step.count, step.instances, 0, 0, 0);
            break;
        case WAVELIFT_COMMAND_DRAW_MESH_TASKS:
            PFN_vkCmdDrawMeshTasksEXT(vkGetDeviceProcAddr(gpu_.device, "vkCmdDrawMeshTasksEXT"))(commands, step.count,
                                                                                                 1, 1);
            break;
        default:
            throw std::runtime_error("this renderer does not record command " + std::to_string(step.command));
        }
        vkCmdEndRenderPass(commands);
        // The next render pass loads what this one has stored.
        Gpu::full_barrier(commands);
    }

    Gpu &gpu_;
    const Screen &screen_;
    const uint32_t alignment_;
    const wavelift::Handle<WaveliftCache> cache_ = wavelift::create(wavelift_cache_new, 64 << 20, nullptr, 0);
    ShaderCache shaders_;
    Mirror mirror_;
    Textures textures_;
    const Buffer faults_;
    Buffer temporary_{};
    VkDescriptorPool pool_;
    WaveliftSpirvOptions options_ = wavelift::sized<WaveliftSpirvOptions>();
    const wavelift::Handle<WaveliftRecording> recording_ = wavelift::create(wavelift_recording_new);
    const wavelift::Handle<WaveliftFixedFunction> fixed_ = wavelift::create(wavelift_fixed_function_new);
    // By module or by plan. Holding those keeps their addresses from being used again.
    std::map<const void *, std::vector<Pipeline>> pipelines_;
    std::vector<wavelift::Handle<const WaveliftModule>> modules_;
    std::vector<wavelift::Handle<const WaveliftPlan>> plans_;
};
