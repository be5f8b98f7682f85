"""Reading namespace-scope declarations out of preprocessed C++."""

import pytest

from apex_build.builder.engines.fast.analysis.declarations import declarations, pieces


def scanned(code):
    blanked = "".join(piece[1] for piece in pieces(code))
    return [f"{d.kind} {'::'.join((*d.scope, ','.join(d.names)))}" for d in declarations(blanked)]


@pytest.mark.parametrize(
    ("code", "found"),
    [
        (
            "int f(int a = g({1})) { int local; } int x, y[2] = {1, 2};",
            ["function f", "variable x,y"],
        ),
        ("template <class T, int N = (1 > 0)> auto f(T t) -> V<T> {}", ["function f"]),
        ("__attribute__((global)) void __attribute__((launch_bounds(8))) k() {}", ["function k"]),
        ("A::A(int n) : a{n}, b{n} { f(); } int after;", ["function A", "variable after"]),
        ("bool operator<(A a, B b); void* operator new[](size_t);", ["function operator"] * 2),
        ("struct alignas(8) S final : B<int> { int f(); }; class F;", ["type S", "forward F"]),
        ("enum E { a = 1, b }; enum class C : int { c };", ["type E,a,b", "type C"]),
        ("typedef enum { a } mode; typedef int (*fn)(int);", ["type mode,a", "alias fn"]),
        ("struct S {} s; void (*hook)(int) = make();", ["variable S,s", "variable hook"]),
        ("auto l = [](int n) { return n; }; using T = int;", ["variable l", "alias T"]),
        (
            "using n::f; using namespace a::b; namespace m = n;",
            ["alias f", "directive a,b", "alias m"],
        ),
        ("namespace a::b { int x; } int y;", ["namespace a", "variable a::b::x", "variable y"]),
        (
            "inline namespace v { namespace { int x; } }",
            ["namespace v", "namespace ", "variable x"],
        ),
        ('extern "C" { int f(); }', ["namespace ", "function f"]),
        (
            "char c = '{'; auto s = R\"x(\"}\n#if;)x\"; int n = 1'000;",
            [f"variable {v}" for v in "csn"],
        ),
        ('#pragma pack(1)\n# 3 "{.h" 2\nstatic_assert(true, "}");', ["other "]),
    ],
)
def test_declarations(code, found):
    assert scanned(code) == found


@pytest.mark.parametrize(
    ("code", "is_attached"),
    [
        ("template <> struct hash<A> {};", True),
        ("template <class T> struct caster<V<T>> {};", True),
        ("inline int A::size() const { return 0; }", True),
        ("template <> int f<int>(int);", True),
        ("template <class T> struct hash {};", False),
        ("a::B f(c::D);", False),
    ],
)
def test_what_belongs_to_a_declaration_elsewhere(code, is_attached):
    assert [each.is_attached for each in declarations(code)] == [is_attached]
