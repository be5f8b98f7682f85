"""The comparison of machine code ignores the numbers of address slots, and no other number."""

from same_kernels import instructions


def kernel(*lines):
    return instructions("\n".join(f"/*0010*/  {line} ;" for line in lines))


def test_a_slot_that_is_named_through_a_register():
    load = ("MOV R4, UR4", "LDC.64 R2, c[0x4][R2]")
    assert kernel("MOV R2, 0x148", *load) == kernel("MOV R2, 0x120", *load)


def test_a_constant_in_the_same_register():
    later = ("STG.E [R6], R2", "MOV R2, 0x8", "LDC.64 R2, c[0x4][R2]")
    assert kernel("MOV R2, 0x148", *later) != kernel("MOV R2, 0x120", *later)
