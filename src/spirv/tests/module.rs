//! The options, the reflection and the refusals.

use super::*;
use crate::spirv::SourceText;
use crate::{Binding, Feature, Note};

#[test]
fn words_past_the_push_constants_go_in_a_buffer() {
    let Some(device) = device() else { return };
    let body =
        "%a = input.b32 [user_data index=9]\n%b = input.b32 [user_data index=2]\n%c = input.b32 [user_data index=31]";
    let function = kernel("narrowed", 4, body, &["%a", "%b", "%c"]);
    let descriptor_set = 2;
    let first_binding = 5;
    let push_constant_offset = 16;
    let push_constant_bytes = 8;
    let options = SpirvOptions {
        descriptor_set,
        first_binding,
        push_constant_offset,
        push_constant_bytes,
        ..exact(device.profile())
    };
    check(&function, &options, &region(&[0; 16]));
    let reflection = emit(function, &options).unwrap().reflection;
    assert_eq!(reflection.push_constants, [9, 2].map(RuntimeWord::UserData));
    assert_eq!(reflection.overflow, [RuntimeWord::UserData(31)]);
    let bindings = [(5, Resource::Overflow, false), (6, Resource::Buffer(0), true)];
    assert_eq!(
        reflection.bindings,
        bindings.map(|(binding, resource, written)| Binding { binding, resource, written })
    );
}

#[test]
fn the_reflection_lists_features_and_assumptions() {
    let body = "%d = fwiden.b64 %x\n%y = lo.b32 %d\n%time = clock.b64\n%t = lo.b32 %time";
    let reflection = emit(kernel("", 64, body, &["%y", "%t"]), &SpirvOptions::default()).unwrap().reflection;
    use Feature::*;
    assert_eq!(reflection.features, [Float64, RobustBuffers, SubgroupSizeControl, FullSubgroups, Clock]);
    assert_eq!(reflection.notes, [Note::HostFloats, Note::Reconvergence]);
    let extensions: Vec<_> = reflection.extensions().collect();
    assert_eq!(extensions, ["VK_EXT_robustness2", "VK_EXT_subgroup_size_control", "VK_KHR_shader_clock"]);
}

#[test]
fn the_clock_never_runs_backwards() {
    let Some(device) = device() else { return };
    let body = "%a = clock.b64\n%b = clock.b64\n%backwards = ult.bool %b, %a\n%y = select.b32 %backwards, 1, 2";
    for profile in [device.profile(), bare(device.profile())] {
        check(&kernel("", 8, body, &["%y"]), &exact(profile), &region(&[0; 16]));
    }
}

#[test]
fn what_a_host_lacks_is_refused_by_name() {
    let refusal =
        |properties, body, profile| emit(kernel(properties, 64, body, &[]), &exact(profile)).unwrap_err().to_string();
    let no_addresses = Profile { device_addresses: false, ..Profile::DESKTOP };
    assert!(
        refusal("", "store [global bytes=4] true, 0L, 0 @0x24", no_addresses)
            .starts_with("pc 0x24: the host lacks bufferDeviceAddress")
    );
    let atomic = "%y = atomic.b64 [buffer bytes=8 add] true, 0, 1L, 0L @8";
    assert_eq!(refusal("", atomic, Profile::MOLTENVK), "pc 0x8: the host lacks shaderBufferInt64Atomics");
    let shared = refusal("lds=65536", "store [lds bytes=4] true, %x, 0", Profile::NVIDIA);
    assert_eq!(shared, "the host lacks 65536 bytes of workgroup memory: it has 49152");
    assert!(refusal("", "", Profile::DESKTOP.with_subgroup_size(24)).ends_with("it has 24"));
}

#[test]
fn a_tall_workgroup_is_flattened() {
    let Some(device) = device() else { return };
    let text = "shader x=2 z=100 narrowed\n%x = input.b32 [local_id]\n%z = input.b32 [local_id index=2]
        %a = shl.b32 %z, 3\n%b = shl.b32 %x, 2\n%at = add.b32 %a, %b\n%live = input.bool [has_thread]
        store [buffer bytes=4] %live, %at, %z\nreturn";
    let profile = Profile { max_workgroup_size: [1024, 1024, 64], ..device.profile() };
    check(&parse(text).unwrap(), &exact(profile), &region(&[0; 200]));
}

#[test]
fn source_text_of_any_length_stays_text() {
    if !have_program("spirv-val") {
        return;
    }
    let lines = vec![(0, "s_nop\0 \"0\"\n".into()), (4, "é".repeat(200_000)), (8, "v_not_b32 v0, v0".into())];
    let options =
        SpirvOptions { source: Some(SourceText { name: "shäder".into(), lines }), ..SpirvOptions::default() };
    let module = validated(&kernel("narrowed", 8, "%y = not.b32 %x @8", &["%y"]), &options);
    assert!(module.words.windows(4).any(|words| words == [4 << 16 | rspirv::spirv::Op::Line as u32, 3, 3, 1]));
}
