//! Writes a module's words: ids, types, global variables, capabilities and functions.
//!
//! Every method takes `&self`, so that a [`Val`] can carry its writer. Types and constants are declared when first
//! asked for, and so always before their users.

use std::cell::{Cell, RefCell};

use hashbrown::{HashMap, HashSet};
use rspirv::spirv::{
    AddressingModel, Capability, Decoration, ExecutionMode, GlslStd450Op as Glsl, MAGIC_NUMBER, MemoryModel, Op as Spv,
    SourceLanguage, StorageClass,
};
use smallvec::SmallVec;

use super::float::Floats;
use super::value::{Val, ValKind, Values};
use super::{Feature, Note, SourceText};
use crate::error::{Error, Result};
use crate::interface::profile::Profile;
use crate::interface::stage::ExecutionModel;

pub type Id = u32;

/// SPIR-V 1.5, which Vulkan 1.2 takes.
const VERSION: u32 = 0x0001_0500;

const GLSL: Id = 1;
const MAIN: Id = 2;
/// The `OpString` that names the guest's listing.
const SOURCE_FILE: Id = 3;

/// Names a function of the module: what it is for, and which variant.
pub type Routine = (&'static str, u64);

/// Writes a routine from its parameters: a pointer, if it has one, and the values.
type RoutineBody<'b, 'w> = &'b dyn Fn(Option<Id>, &[Val<'w>]) -> Option<Val<'w>>;

#[derive(Clone)]
struct Signature {
    function: Id,
    parameters: SmallVec<[ValKind; 8]>,
    result: Option<ValKind>,
}

/// Everything outside the function that is being written.
#[derive(Default)]
struct Sections {
    capabilities: Vec<Capability>,
    extensions: Vec<&'static str>,
    interface: Vec<Id>,
    modes: Vec<u32>,
    decorations: Vec<u32>,
    globals: Vec<u32>,
    functions: Vec<u32>,
    types: HashMap<SmallVec<[u32; 8]>, Id>,
    /// Apart from the other types, since each access asks for one.
    pointers: HashMap<(StorageClass, Id), Id>,
    routines: HashMap<Routine, Signature>,
    features: Vec<Feature>,
    notes: Vec<Note>,
}

pub struct ModuleWriter {
    pub profile: Profile,
    pub floats: Floats,
    /// Whether the code that is being written gives the same however the host treats denormals.
    pub(super) ignores_denormals: Cell<bool>,
    /// The results that `with_own_flushes` has given.
    pub(super) flushed: RefCell<HashSet<Id>>,
    pub(super) values: RefCell<Values>,
    /// The open function after its variables, and those variables.
    body: RefCell<Vec<u32>>,
    locals: RefCell<Vec<u32>>,
    label: Cell<Id>,
    /// The first label of `main`.
    entry: Cell<Id>,
    next_id: Cell<Id>,
    kinds: [Cell<Id>; ValKind::ALL.len()],
    sections: RefCell<Sections>,
    /// A feature that was asked for, and that the profile lacks.
    lacking: Cell<Option<Feature>>,
}

#[inline]
fn append(words: &mut Vec<u32>, op: Spv, head: &[u32], tail: &[u32]) {
    words.push(((1 + head.len() + tail.len()) as u32) << 16 | op as u32);
    words.extend_from_slice(head);
    words.extend_from_slice(tail);
}

/// Appends an instruction with a string between `head` and `tail`.
fn append_text(words: &mut Vec<u32>, op: Spv, head: &[u32], text: &str, tail: &[u32]) {
    words.push(((2 + head.len() + text.len() / 4 + tail.len()) as u32) << 16 | op as u32);
    words.extend_from_slice(head);
    let (whole, rest) = text.as_bytes().as_chunks();
    words.extend(whole.iter().copied().map(u32::from_le_bytes));
    words.push(rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)));
    words.extend_from_slice(tail);
}

fn insert_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

impl ModuleWriter {
    /// Opens `main`, with room for about `values` results.
    pub fn new(profile: Profile, floats: Floats, values: usize) -> Self {
        let sections = Sections {
            capabilities: vec![Capability::Shader],
            decorations: Vec::with_capacity(64 + values),
            globals: Vec::with_capacity(256 + values),
            types: HashMap::with_capacity(28),
            pointers: HashMap::with_capacity(14),
            interface: Vec::with_capacity(16),
            modes: Vec::with_capacity(32),
            ..Sections::default()
        };
        Self {
            profile,
            floats,
            ignores_denormals: Cell::new(false),
            flushed: RefCell::default(),
            values: RefCell::new(Values::new(values)),
            body: RefCell::new(Vec::with_capacity(64 + 8 * values)),
            locals: RefCell::default(),
            label: Cell::new(SOURCE_FILE + 1),
            entry: Cell::new(SOURCE_FILE + 1),
            next_id: Cell::new(SOURCE_FILE + 2),
            kinds: Default::default(),
            sections: RefCell::new(sections),
            lacking: Cell::new(None),
        }
    }

    #[inline]
    pub fn fresh(&self) -> Id {
        self.next_id.replace(self.next_id.get() + 1)
    }

    pub fn id_bound(&self) -> u32 {
        self.next_id.get()
    }

    pub fn capability(&self, capability: Capability) {
        insert_once(&mut self.sections.borrow_mut().capabilities, capability);
    }

    pub fn extension(&self, name: &'static str) {
        insert_once(&mut self.sections.borrow_mut().extensions, name);
    }

    pub fn feature(&self, feature: Feature) {
        let features = &mut self.sections.borrow_mut().features;
        if !features.contains(&feature) {
            features.push(feature);
            if !self.profile.has(feature) {
                self.lacking.set(Some(feature));
            }
        }
    }

    /// Refuses the module if it has asked for a feature that the profile lacks. `pc` gives the instruction to blame.
    #[inline]
    pub fn check_features(&self, pc: impl FnOnce() -> Option<u32>) -> Result<()> {
        match self.lacking.get() {
            Some(feature) => Err(Error::HostLacks { pc: pc(), what: feature.name().into() }),
            None => Ok(()),
        }
    }

    /// Asks for a capability and the feature that allows it.
    pub fn require(&self, capability: Capability, feature: Feature) {
        self.capability(capability);
        self.feature(feature);
    }

    pub fn note(&self, note: Note) {
        insert_once(&mut self.sections.borrow_mut().notes, note);
    }

    pub fn execution_mode(&self, mode: ExecutionMode, operands: &[u32]) {
        append(&mut self.sections.borrow_mut().modes, Spv::ExecutionMode, &[MAIN, mode as u32], operands);
    }

    #[inline]
    pub fn decorate(&self, target: Id, decoration: Decoration, operands: &[u32]) {
        append(&mut self.sections.borrow_mut().decorations, Spv::Decorate, &[target, decoration as u32], operands);
    }

    pub fn decorate_member(&self, structure: Id, member: u32, decoration: Decoration, operands: &[u32]) {
        let head = [structure, member, decoration as u32];
        append(&mut self.sections.borrow_mut().decorations, Spv::MemberDecorate, &head, operands);
    }

    /// Appends an instruction to the types, constants and global variables.
    pub fn declare(&self, op: Spv, head: &[u32], tail: &[u32]) {
        append(&mut self.sections.borrow_mut().globals, op, head, tail);
    }

    /// The one type with that opcode and operands.
    pub fn intern(&self, op: Spv, operands: &[u32]) -> Id {
        let mut key = SmallVec::from_slice(operands);
        key.push(op as u32);
        let Sections { types, globals, .. } = &mut *self.sections.borrow_mut();
        *types.entry(key).or_insert_with(|| {
            let id = self.fresh();
            append(globals, op, &[id], operands);
            id
        })
    }

    /// The one constant with that opcode, type and operands, of a type that no `Val` has.
    pub fn intern_constant(&self, op: Spv, ty: Id, operands: &[u32]) -> Id {
        let key = operands.iter().copied().chain([ty, op as u32]).collect();
        let Sections { types, globals, .. } = &mut *self.sections.borrow_mut();
        *types.entry(key).or_insert_with(|| {
            let id = self.fresh();
            append(globals, op, &[ty, id], operands);
            id
        })
    }

    /// An array or structure type of its own, which may be decorated.
    pub fn aggregate(&self, op: Spv, operands: &[u32]) -> Id {
        let id = self.fresh();
        self.declare(op, &[id], operands);
        id
    }

    pub fn pointer_type(&self, class: StorageClass, pointee: Id) -> Id {
        let Sections { pointers, globals, .. } = &mut *self.sections.borrow_mut();
        *pointers.entry((class, pointee)).or_insert_with(|| {
            let id = self.fresh();
            append(globals, Spv::TypePointer, &[id, class as u32, pointee], &[]);
            id
        })
    }

    #[inline]
    pub fn type_of(&self, kind: ValKind) -> Id {
        match self.kinds[kind as usize].get() {
            0 => self.declare_kind(kind),
            id => id,
        }
    }

    pub fn has_type(&self, kind: ValKind) -> bool {
        self.kinds[kind as usize].get() != 0
    }

    #[cold]
    fn declare_kind(&self, kind: ValKind) -> Id {
        let vector = |count| self.intern(Spv::TypeVector, &[self.type_of(ValKind::Uint), count]);
        let id = match kind {
            ValKind::Bool => self.intern(Spv::TypeBool, &[]),
            ValKind::Uint => self.intern(Spv::TypeInt, &[32, 0]),
            ValKind::Float => self.intern(Spv::TypeFloat, &[32]),
            ValKind::Pair => vector(2),
            ValKind::Triple => vector(3),
            ValKind::Quad => vector(4),
            ValKind::Long => {
                self.require(Capability::Int64, Feature::Int64);
                self.intern(Spv::TypeInt, &[64, 0])
            }
            ValKind::Halves => self.intern(Spv::TypeVector, &[self.half_type(), 2]),
            ValKind::Shorts => {
                self.require(Capability::Int16, Feature::Int16);
                self.intern(Spv::TypeVector, &[self.intern(Spv::TypeInt, &[16, 0]), 2])
            }
            ValKind::Double => {
                self.require(Capability::Float64, Feature::Float64);
                self.intern(Spv::TypeFloat, &[64])
            }
        };
        self.kinds[kind as usize].set(id);
        id
    }

    /// Declares a global variable of type `pointee`.
    pub fn global(&self, class: StorageClass, pointee: Id) -> Id {
        let variable = self.fresh();
        self.define_global(variable, class, pointee);
        variable
    }

    /// Like `global`, for an id that code already uses.
    pub fn define_global(&self, variable: Id, class: StorageClass, pointee: Id) {
        self.declare(Spv::Variable, &[self.pointer_type(class, pointee), variable, class as u32], &[]);
        self.sections.borrow_mut().interface.push(variable);
    }

    /// Declares a variable of the open function that starts as zero.
    pub fn local(&self, kind: ValKind) -> Id {
        let class = StorageClass::Function;
        let variable = self.fresh();
        let head = [self.pointer_type(class, self.type_of(kind)), variable, class as u32, self.zero(kind).id()];
        append(&mut self.locals.borrow_mut(), Spv::Variable, &head, &[]);
        variable
    }

    /// Appends an instruction that has no result.
    #[inline]
    pub fn inst(&self, op: Spv, operands: &[u32]) {
        append(&mut self.body.borrow_mut(), op, operands, &[]);
    }

    /// Appends an instruction with a result of any type.
    #[inline]
    pub fn typed(&self, op: Spv, ty: Id, operands: &[u32]) -> Id {
        let id = self.fresh();
        let body = &mut self.body.borrow_mut();
        // Copies of a fixed length are inlined, where a general one would call `memcpy`.
        match *operands {
            [a] => body.extend_from_slice(&[4 << 16 | op as u32, ty, id, a]),
            [a, b] => body.extend_from_slice(&[5 << 16 | op as u32, ty, id, a, b]),
            [a, b, c] => body.extend_from_slice(&[6 << 16 | op as u32, ty, id, a, b, c]),
            _ => append(body, op, &[ty, id], operands),
        }
        id
    }

    #[inline]
    pub fn op(&self, op: Spv, kind: ValKind, operands: &[u32]) -> Val<'_> {
        self.val(self.typed(op, self.type_of(kind), operands), kind)
    }

    /// Appends a `GLSL.std.450` instruction.
    pub fn glsl_typed(&self, op: Glsl, ty: Id, operands: &[Id]) -> Id {
        let id = self.fresh();
        append(&mut self.body.borrow_mut(), Spv::ExtInst, &[ty, id, GLSL, op as u32], operands);
        id
    }

    pub fn glsl(&self, op: Glsl, kind: ValKind, operands: &[Id]) -> Val<'_> {
        self.val(self.glsl_typed(op, self.type_of(kind), operands), kind)
    }

    pub fn load(&self, kind: ValKind, pointer: Id) -> Val<'_> {
        self.op(Spv::Load, kind, &[pointer])
    }

    pub fn store(&self, pointer: Id, value: Val) {
        self.inst(Spv::Store, &[pointer, value.id()]);
    }

    /// Says that what follows comes from this line of the guest's listing.
    pub fn line(&self, line: u32) {
        self.inst(Spv::Line, &[SOURCE_FILE, line, 1]);
    }

    pub fn begin_block(&self, label: Id) {
        self.inst(Spv::Label, &[label]);
        self.label.set(label);
    }

    /// The label of the block that is being written.
    pub fn label(&self) -> Id {
        self.label.get()
    }

    /// The index that the open function's next word will have.
    #[inline]
    pub fn position(&self) -> usize {
        self.body.borrow().len()
    }

    /// Changes a word of the open function.
    pub fn patch(&self, position: usize, word: u32) {
        self.body.borrow_mut()[position] = word;
    }

    /// Calls a function of the module. The first call writes it: `define` gets its parameters, which have the kinds
    /// of those first arguments, and may use no other value but constants.
    pub fn call<'w>(
        &'w self,
        routine: Routine,
        args: &[Val<'w>],
        define: &dyn Fn(&[Val<'w>]) -> Option<Val<'w>>,
    ) -> Option<Val<'w>> {
        self.call_with_pointer(routine, None, args, &|_, parameters| define(parameters))
    }

    /// `call`, perhaps with a device pointer before the arguments: its type, and its value. `define` then gets its
    /// parameter too.
    pub fn call_with_pointer<'w>(
        &'w self,
        routine: Routine,
        pointer: Option<[Id; 2]>,
        args: &[Val<'w>],
        define: RoutineBody<'_, 'w>,
    ) -> Option<Val<'w>> {
        let known = self.sections.borrow().routines.get(&routine).cloned();
        let Signature { function, parameters, result } = known.unwrap_or_else(|| {
            let signature =
                self.define_routine(pointer.map(|[ty, _]| ty), args.iter().map(|arg| arg.kind()).collect(), define);
            self.sections.borrow_mut().routines.insert(routine, signature.clone());
            signature
        });
        let args = args.iter().zip(parameters).map(|(arg, kind)| arg.cast(kind).id());
        let operands: SmallVec<[Id; 8]> =
            std::iter::once(function).chain(pointer.map(|[_, id]| id)).chain(args).collect();
        let id = self.typed(Spv::FunctionCall, self.result_type(result), &operands);
        result.map(|kind| self.val(id, kind))
    }

    /// `call`, for a function that gives a value.
    pub fn evaluate<'w>(
        &'w self,
        routine: Routine,
        args: &[Val<'w>],
        define: &dyn Fn(&[Val<'w>]) -> Val<'w>,
    ) -> Val<'w> {
        self.call(routine, args, &|parameters| Some(define(parameters))).unwrap_or_else(|| self.uint(0))
    }

    fn result_type(&self, result: Option<ValKind>) -> Id {
        result.map_or_else(|| self.intern(Spv::TypeVoid, &[]), |kind| self.type_of(kind))
    }

    fn define_routine<'w>(
        &'w self,
        pointer_type: Option<Id>,
        kinds: SmallVec<[ValKind; 8]>,
        define: RoutineBody<'_, 'w>,
    ) -> Signature {
        let function = self.fresh();
        let entry = self.fresh();
        // The caller is half written, so its state is put aside until this function is closed.
        let caller_body = self.body.replace(Vec::with_capacity(256));
        let caller_locals = self.locals.take();
        let caller_label = self.label.replace(entry);
        let parameters: SmallVec<[Val; 8]> = kinds.iter().map(|&kind| self.val(self.fresh(), kind)).collect();
        let pointer = pointer_type.map(|ty| [ty, self.fresh()]);
        if let Some([_, id]) = pointer {
            self.decorate(id, Decoration::Aliased, &[]);
        }
        let result = define(pointer.map(|[_, id]| id), &parameters);
        match result {
            Some(value) => self.inst(Spv::ReturnValue, &[value.id()]),
            None => self.inst(Spv::Return, &[]),
        }
        let result = result.map(Val::kind);
        let mut functions = std::mem::take(&mut self.sections.borrow_mut().functions);
        let values = parameters.iter().map(|parameter| [self.type_of(parameter.kind()), parameter.id()]);
        let declared: SmallVec<[[Id; 2]; 8]> = pointer.into_iter().chain(values).collect();
        self.close_function(&mut functions, function, self.function_type(result, &declared), &declared, entry);
        self.sections.borrow_mut().functions = functions;
        self.body.replace(caller_body);
        self.locals.replace(caller_locals);
        self.label.set(caller_label);
        Signature { function, parameters: kinds, result }
    }

    /// The type of a function's result, and its own.
    /// Each parameter is its type and its id.
    fn function_type(&self, result: Option<ValKind>, parameters: &[[Id; 2]]) -> [Id; 2] {
        let parameters = parameters.iter().map(|&[ty, _]| ty);
        let types: SmallVec<[Id; 8]> = std::iter::once(self.result_type(result)).chain(parameters).collect();
        [types[0], self.intern(Spv::TypeFunction, &types)]
    }

    fn close_function(
        &self,
        words: &mut Vec<u32>,
        function: Id,
        [result, ty]: [Id; 2],
        parameters: &[[Id; 2]],
        entry: Id,
    ) {
        append(words, Spv::Function, &[result, function, 0, ty], &[]);
        for parameter in parameters {
            append(words, Spv::FunctionParameter, parameter, &[]);
        }
        append(words, Spv::Label, &[entry], &[]);
        words.extend_from_slice(&self.locals.borrow());
        words.extend_from_slice(&self.body.borrow());
        append(words, Spv::FunctionEnd, &[], &[]);
    }

    /// Closes `main`. Gives the module's words, and the features and notes that were asked for.
    pub fn finish(&self, model: ExecutionModel, source: Option<&SourceText>) -> (Vec<u32>, Vec<Feature>, Vec<Note>) {
        let main_type = self.function_type(None, &[]);
        let mut sections = self.sections.take();
        let tail = [&sections.decorations, &sections.globals, &sections.functions];
        let length = tail.iter().map(|section| section.len()).sum::<usize>() + self.position();
        let mut words = Vec::with_capacity(256 + sections.interface.len() + length + self.locals.borrow().len());
        words.extend([MAGIC_NUMBER, VERSION, 0, self.id_bound(), 0]);
        for &capability in &sections.capabilities {
            append(&mut words, Spv::Capability, &[capability as u32], &[]);
        }
        for extension in &sections.extensions {
            append_text(&mut words, Spv::Extension, &[], extension, &[]);
        }
        append_text(&mut words, Spv::ExtInstImport, &[GLSL], "GLSL.std.450", &[]);
        let physical = sections.capabilities.contains(&Capability::PhysicalStorageBufferAddresses);
        let addressing = if physical { AddressingModel::PhysicalStorageBuffer64 } else { AddressingModel::Logical };
        append(&mut words, Spv::MemoryModel, &[addressing as u32, MemoryModel::GLSL450 as u32], &[]);
        let model = match model {
            ExecutionModel::Compute => rspirv::spirv::ExecutionModel::GLCompute,
            ExecutionModel::Vertex => rspirv::spirv::ExecutionModel::Vertex,
            ExecutionModel::TessellationControl => rspirv::spirv::ExecutionModel::TessellationControl,
            ExecutionModel::TessellationEvaluation => rspirv::spirv::ExecutionModel::TessellationEvaluation,
            ExecutionModel::Mesh => rspirv::spirv::ExecutionModel::MeshEXT,
            ExecutionModel::Fragment => rspirv::spirv::ExecutionModel::Fragment,
        };
        append_text(&mut words, Spv::EntryPoint, &[model as u32, MAIN], "main", &sections.interface);
        words.extend_from_slice(&sections.modes);
        if let Some(source) = source {
            append_source(&mut words, source);
        }
        for section in tail {
            words.extend_from_slice(section);
        }
        self.close_function(&mut words, MAIN, main_type, &[], self.entry.get());
        sections.features.sort_unstable();
        sections.notes.sort_unstable();
        (words, sections.features, sections.notes)
    }
}

/// Cuts text into pieces that each fit a string literal.
fn literals(mut text: &str) -> impl Iterator<Item = &str> {
    const MAX_BYTES: usize = 65_535;
    std::iter::from_fn(move || {
        let end = (1..=text.len().min(MAX_BYTES)).rfind(|&end| text.is_char_boundary(end))?;
        let piece;
        (piece, text) = text.split_at(end);
        Some(piece)
    })
}

fn append_source(words: &mut Vec<u32>, source: &SourceText) {
    // A NUL would end the literal, and a line break would shift the line numbers.
    let clean = |text: &str| text.replace(['\0', '\n', '\r'], " ");
    append_text(words, Spv::String, &[SOURCE_FILE], literals(&clean(&source.name)).next().unwrap_or_default(), &[]);
    let text: String = source.lines.iter().map(|(_, line)| clean(line) + "\n").collect();
    let mut pieces = literals(&text);
    let head = [SourceLanguage::Unknown as u32, 0, SOURCE_FILE];
    append_text(words, Spv::Source, &head, pieces.next().unwrap_or_default(), &[]);
    for piece in pieces {
        append_text(words, Spv::SourceContinued, &[], piece, &[]);
    }
}
