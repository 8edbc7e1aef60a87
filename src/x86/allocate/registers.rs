//! The machine's registers under one numbering, and what each holds at some point.

use regalloc2::{PReg, RegClass, VReg};

const COUNT: usize = 56;

/// Where the general, the mask and the vector registers start.
const FIRST: [u8; 3] = [0, 16, 24];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HostRegister(u8);

impl HostRegister {
    pub fn new(reg: PReg) -> Self {
        Self(FIRST[reg.class() as usize] + reg.hw_enc() as u8)
    }

    pub fn physical(self, class: RegClass) -> PReg {
        PReg::new(usize::from(self.0 - FIRST[class as usize]), class)
    }

    /// The set that has only this register.
    pub fn bit(self) -> u64 {
        1 << self.0
    }

    /// The members of a set.
    pub fn each(mut set: u64) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let lowest = Self(set.trailing_zeros() as u8);
            set = set.checked_sub(1)? & set;
            Some(lowest)
        })
    }
}

/// Which value each register holds. A value is in at most one register.
#[derive(Clone, Copy)]
pub struct RegisterFile {
    values: [VReg; COUNT],
    pub occupied: u64,
}

impl RegisterFile {
    pub const EMPTY: Self = Self { values: [VReg::invalid(); COUNT], occupied: 0 };

    /// What an occupied register holds.
    pub fn value(&self, register: HostRegister) -> VReg {
        self.values[usize::from(register.0)]
    }

    pub fn put(&mut self, register: HostRegister, value: VReg) {
        self.values[usize::from(register.0)] = value;
        self.occupied |= register.bit();
    }

    pub fn iter(&self) -> impl Iterator<Item = (HostRegister, VReg)> + '_ {
        HostRegister::each(self.occupied).map(|register| (register, self.value(register)))
    }

    pub fn find(&self, value: VReg) -> Option<HostRegister> {
        self.iter().find_map(|(register, held)| (held == value).then_some(register))
    }
}
