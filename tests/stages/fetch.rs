//! Vertex fetches whose operands come from a table: their pictures, their attributes and their ranges.

use wavelift::job::Job;
use wavelift::{BufferRange, Key, Launch, Module, Resolved, Shader, SpirvOptions, Stage};

use crate::attribute_scene;
use crate::scene::Scene;

const CORNERS: u64 = 0x1000;

/// Makes s[8:11] a V# of endless records of 64 bytes, of which each has a corner, and loads the table into s[12:15]. That is
/// the first corner's unused `pos1`.
const SETUP: &str = "
    s_mov_b32 s8, s0
    s_mov_b32 s9, 64 << 16
    s_mov_b32 s10, -1
    s_mov_b32 s11, 0x1104dfac
    s_load_dwordx4 s[12:15], s[0:1], 16
    s_waitcnt lgkmcnt(0)
";

/// Ways to put in v4 the vertex's index if s12 is 1, and the instance's if it is 0.
const CHOICES: &[&str] = &[
    "s_cmp_eq_u32 s12, 1\n s_cselect_b64 vcc, exec, 0\n v_cndmask_b32 v4, v3, v0, vcc",
    "s_cmp_eq_u32 s12, 0\n s_cselect_b64 vcc, -1, 0\n v_cndmask_b32 v4, v0, v3, vcc",
    "v_cmp_ne_u32 vcc, 0, s12\n v_cndmask_b32 v4, v3, v0, vcc",
    "s_sub_i32 vcc_lo, 0, s12\n s_mov_b32 vcc_hi, vcc_lo\n v_cndmask_b32 v4, v3, v0, vcc",
    "s_sub_i32 s16, 0, s12\n v_bfi_b32 v4, s16, v0, v3",
    "v_sub_nc_u32 v4, v0, v3\n v_mul_lo_u32 v4, v4, s12\n v_add_nc_u32 v4, v3, v4",
    "v_mov_b32 v4, v3\n s_cmp_eq_u32 s12, 0\n s_cbranch_scc1 chosen\n v_mov_b32 v4, v0\n chosen:",
    "v_mov_b32 v4, v3\n v_cmp_eq_u32 vcc, 0, s12\n s_cbranch_vccnz chosen\n v_mov_b32 v4, v0\n chosen:",
    "v_mov_b32 v4, v3\n v_cmp_ne_u32 vcc, 0, s12\n s_and_saveexec_b64 s[16:17], vcc\n v_mov_b32 v4, v0
     s_mov_b64 exec, s[16:17]",
];

/// Runs `code`, and then fetches the position and `param0` by the index in v4. The second has the `soffset` in s13.
fn scene(code: &str, table: [u32; 4]) -> Scene {
    let fetches = "
        buffer_load_format_xyzw v[8:11], v4, s[8:11], 0 idxen
        buffer_load_format_xyzw v[16:19], v4, s[8:11], s13 idxen
        s_waitcnt vmcnt(0)
        exp pos0 v8, v9, v10, v11 done
        exp param0 v16, v17, v18, v19
    ";
    let mut scene = Scene { vertex: format!("{SETUP}{code}{fetches}"), ..attribute_scene() };
    scene.corners[0][1] = table.map(f32::from_bits);
    scene.set("SPI_SHADER_PGM_RSRC1_VS", 0x32c_000f)
}

/// A scene's vertex shader, resolved for vertices 0 to 2 and five instances, and emitted with attributes.
struct Fetching {
    launch: Launch<'static>,
    resolved: Resolved,
    module: Module,
}

impl Fetching {
    fn new(scene: &Scene) -> Option<Self> {
        let job = Job::load(scene.save()?.path()).unwrap();
        let (_, guest) = job.shaders().next().unwrap();
        let shader = Shader::analyse(&job.source(Stage::Vertex, guest)).unwrap();
        let (launch, mut resolved) = (guest.launch(None).with_vertices(0..=2, 5), Resolved::default());
        shader.resolve(&launch, 16, &job.initial_memory().unwrap(), &mut resolved).unwrap();
        let mut options = SpirvOptions::default();
        options.vertex_attributes = true;
        Some(Self { launch, module: shader.emit(resolved.key(), &options).unwrap(), resolved })
    }

    /// For each attribute, whether it belongs to the instance, and its offset from the corners.
    fn attributes(&self) -> Vec<(bool, u64)> {
        let all = self.module.reflection.vertex_attributes.iter();
        all.map(|it| (it.per_instance, it.address(&self.launch.user_data, &self.resolved) - CORNERS)).collect()
    }

    fn range(&self) -> BufferRange {
        self.resolved.buffer(self.module.reflection.vertex_attributes[0].descriptor).unwrap()
    }

    fn key(&self) -> &Key {
        self.resolved.key()
    }
}

fn expect_picture(scene: Scene) {
    Scene { vulkan_flags: &["vulkan", "vulkan --vertex-attributes"], ..scene }.expect(|x, y| Some([x, y, 3.0, 4.0]));
}

#[test]
fn a_choice_of_index_is_resolved_however_it_is_spelled() {
    for choice in CHOICES {
        for (word, records) in [(1, 3), (0, 5)] {
            let Some(fetching) = Fetching::new(&scene(choice, [word, 32, 0, 0])) else { return };
            assert_eq!(fetching.attributes(), [(word == 0, 0), (word == 0, 32)], "{choice}");
            // A branch stays, and reads the table for its condition.
            assert_eq!(fetching.module.reflection.bindings.len(), usize::from(choice.contains("cbranch")), "{choice}");
            assert_eq!(fetching.range().size, 64 * (records - 1) + 48, "{choice}");
        }
    }
    expect_picture(scene(CHOICES[0], [1, 32, 0, 0]));
}

#[test]
fn what_is_added_to_an_index_makes_no_new_key() {
    let before = format!("v_add_nc_u32 v0, s14, v0\n v_add_nc_u32 v0, 1, v0\n {}", CHOICES[0]);
    let after = format!("{}\n v_subrev_nc_u32 v4, -1, v4\n v_add_nc_u32 v4, s14, v4", CHOICES[0]);
    for code in [before, after] {
        let [Some(near), Some(far)] = [2, 9].map(|first| Fetching::new(&scene(&code, [1, 32, first, 0]))) else {
            return;
        };
        assert_eq!(near.key(), far.key());
        assert_eq!(far.attributes(), [(false, 640), (false, 672)]);
        assert_eq!((far.range().unreached, far.range().size), (640, 12 * 64 + 48));

        let mut shifted = scene(&code, [1, 32, 2, 0]);
        shifted.corners.extend_from_within(..);
        shifted.corners[1..3].fill([[0.0; 4]; 4]);
        shifted.indices = vec![0, 1, 2];
        expect_picture(shifted);
    }
}

#[test]
fn an_soffset_beyond_any_record_makes_no_new_key() {
    let [Some(first), Some(second)] = [0x2020, 0x5000].map(|far| Fetching::new(&scene(CHOICES[0], [1, far, 0, 0])))
    else {
        return;
    };
    assert_eq!(first.key(), second.key());
    assert_eq!(second.attributes(), [(false, 0), (false, 0x5000)]);

    let mut far = scene(CHOICES[0], [1, 0x2020, 0, 0]);
    let corners = far.corners.clone();
    far.corners.iter_mut().for_each(|corner| corner[2] = [9.0; 4]);
    far.corners.resize(0x2000 / 64, [[0.0; 4]; 4]);
    far.corners.extend(corners);
    far.indices = vec![0, 1, 2];
    expect_picture(far);
}

#[test]
fn a_format_that_a_branch_takes_from_the_table_is_in_the_key() {
    let code = "v_mov_b32 v4, v0\n s_cmp_eq_u32 s15, 0\n s_cbranch_scc1 kept\n s_mov_b32 s11, s15\n kept:";
    const TWO_FLOATS: u32 = 0x1104_022c;
    const R32G32_UINT: u32 = 101;
    const R32G32B32A32_UINT: u32 = 107;
    for (word, format) in [(0, R32G32B32A32_UINT), (TWO_FLOATS, R32G32_UINT)] {
        let Some(fetching) = Fetching::new(&scene(code, [0, 32, 0, word])) else { return };
        let formats = Vec::from_iter(fetching.module.reflection.vertex_attributes.iter().map(|it| it.vulkan_format));
        assert_eq!(formats, [format; 2]);
    }
    let narrow =
        Scene { vulkan_flags: &["vulkan", "vulkan --vertex-attributes"], ..scene(code, [0, 32, 0, TWO_FLOATS]) };
    narrow.expect(|x, y| Some([x, y, 0.0, 1.0]));
}

#[test]
fn an_attribute_that_the_pixel_shader_does_not_read_is_dropped() {
    let mut scene = scene("v_mov_b32 v4, v0\n buffer_load_format_x v20, v4, s[8:11], 48 idxen", [0, 32, 0, 0]);
    scene.vertex += "exp param1 v20, v20, v20, v20";
    let Some(converted) = crate::hosts::convert(&scene, "vertex", "--vertex-attributes") else { return };
    let reflection = converted.unwrap().1;
    let attributes = reflection["vertex_attributes"].as_array().unwrap().iter();
    let places = Vec::from_iter(attributes.map(|it| ["location", "offset"].map(|key| it[key].as_u64().unwrap())));
    assert_eq!(places, [[0, 0], [1, 32]]);
    expect_picture(scene);
}
