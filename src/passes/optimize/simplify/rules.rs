//! The simplifier's rules. `proofs.rs` proves each from this same text.
//!
//! A rule is `pattern => result`, with an optional `if condition` over its immediates. `x`, `y`, `z` and `w` stand
//! for any value, and `#a` and `#b` for immediates. A literal has the type that its place needs, so `-1` is also
//! true. Operands of an op that commutes match in either order. The first rule that matches is used.
//!
//! The plain identities of logic, such as `(and x x) => x`, are in `ir/logic.rs`, and are tried before these.

pub const RULES: &[&str] = &[
    // Bit logic, on integers and masks alike.
    "(and (and x #a) #b) => (and x (and #a #b))",
    "(and.b32 (or x #a) #b) => (and x #b) if (eq (and #a #b) 0)",
    "(and (and x y) x) => (and x y)",
    "(and (or x y) x) => x",
    "(or (and x y) x) => x",
    "(or (or x #a) #b) => (or x (or #a #b))",
    "(xor (xor x y) x) => y",
    "(xor (and x y) x) => (and x (not y))",
    // Selects.
    "(select (not z) x y) => (select z y x)",
    "(select z (select z x w) y) => (select z x y)",
    "(select z x (select z w y)) => (select z x y)",
    "(select.bool z x 0) => (and z x)",
    "(select.bool z -1 x) => (or z x)",
    "(select.bool z 0 x) => (and (not z) x)",
    "(select.bool z x -1) => (or (not z) x)",
    // Sums. Immediates move outward, where they meet and become address offsets.
    "(add x 0) => x",
    "(add (add x #a) #b) => (add x (add #a #b))",
    "(and.b32 (add x #a) -4) => (add (and x -4) #a) if (eq (and #a 3) 0)",
    "(add (sub x y) y) => x",
    "(add x (sub 0 y)) => (sub x y)",
    "(sub x x) => 0",
    "(sub x #a) => (add x (sub 0 #a))",
    "(sub (add x y) x) => y",
    "(mul x 0) => 0",
    "(mul x 1) => x",
    "(mul x #a) => (shl x (ctz #a)) if (ult (sub #a 1) (xor #a (sub #a 1)))",
    "(mul_hi_u x 0) => 0",
    "(mul_hi_s x 0) => 0",
    "(carry x 0) => 0",
    "(umin x x) => x",
    "(umax x x) => x",
    "(smin x x) => x",
    "(smax x x) => x",
    // Shifts.
    "(shl x 0) => x",
    "(shr x 0) => x",
    "(sar x 0) => x",
    "(shl.b32 x (and y 31)) => (shl x y)",
    "(shr.b32 x (and y 31)) => (shr x y)",
    "(sar.b32 x (and y 31)) => (sar x y)",
    "(shl.b32 (shl x #a) #b) => (shl x (add #a #b)) if (ult (umax (or #a #b) (add #a #b)) 32)",
    "(shr.b32 (shr x #a) #b) => (shr x (add #a #b)) if (ult (umax (or #a #b) (add #a #b)) 32)",
    "(shr.b32 (shl x #a) #a) => (and x (shr -1 #a))",
    "(funnel x y 0) => y",
    // Halves of 64 bits.
    "(lo (pack x y)) => x",
    "(hi (pack x y)) => y",
    "(pack (lo x) (hi x)) => x",
    "(pack (select z (lo x) (lo y)) (select z (hi x) (hi y))) => (select z x y)",
    "(shr.b64 x 32) => (pack (hi x) 0)",
    "(shl.b64 x 32) => (pack 0 (lo x))",
    "(add (pack x y) #a) => (pack x (add y (hi #a))) if (eq (lo #a) 0)",
    // Comparisons.
    "(eq x x) => -1",
    "(ult x x) => 0",
    "(slt x x) => 0",
    "(ult x 0) => 0",
    "(ult 0 x) => (not (eq x 0))",
    "(eq (select z #a #b) #a) => z if (not (eq #a #b))",
    "(eq (select z #a #b) #b) => (not z) if (not (eq #a #b))",
    "(eq (pack x 0) 0) => (eq x 0)",
    "(and (select z #a 0) #b) => (select z (and #a #b) 0)",
    // Sign bits of floats.
    "(fneg (fneg x)) => x",
    "(fabs (fneg x)) => (fabs x)",
    "(fabs (fabs x)) => (fabs x)",
];
