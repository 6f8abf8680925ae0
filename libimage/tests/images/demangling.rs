//! Mangled names read as in their source, and C's stay as they are.

use std::fs;

use harness::{need, program, seeded};
use libimage::{SymbolTable, demangle};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::fixtures::{directory, shell, table};

/// As clang 22, GCC 12, OCaml 4.13 and 5.3, GDC 12 and gfortran 12 wrote them; flang's follow its manual.
const KNOWN: [(&str, &str); 31] = [
    ("_Zli2_ky", "operator\"\" _k(unsigned long long)"),
    ("_ZN2nsli2_kEPKcm", "ns::operator\"\" _k(char const*, unsigned long)"),
    (
        "_ZZ4mainENKUlRAT0__T_E_clIiLi3EEEDaS1_",
        "auto main::{lambda(auto:1 (&) [auto:2])#1}::operator()<int, 3>(int (&) [3]) const",
    ),
    (
        "_ZZ4mainENKUlPFviEE_clES0_",
        "main::{lambda(void (*)(int))#1}::operator()(void (*)(int)) const",
    ),
    (
        "_ZNK2glMUlTyT_E_clIiEEDaS0_",
        "auto gl::{lambda<typename $T0>($T0)#1}::operator()<int>(int) const",
    ),
    (
        "_ZZ4mainENK3$_2clIicEEDaT_T0_Q5SmallIS1_E",
        "auto main::$_2::operator()<int, char>(int, char) const",
    ),
    ("_Z5twiceITk5SmalliET_S0_", "int twice<int>(int)"),
    ("_Z6smoothIiQaagtstT_Li1Esr3stdE8integralIS0_EEvS0_", "void smooth<int>(int)"),
    ("_Z3valITnDaLi1EEiv.cold.1", "int val<1>() [clone .cold.1]"),
    ("_ZN3BoxIiEF3palES0_Q5SmallIT_E", "Box<int>::friend pal(Box<int>)"),
    ("_ZNH3BoxIiE2meERS0_i", "Box<int>::me(this Box<int>&, int)"),
    ("_ZN3geoW3geoW6shapes2PtD1Ev", "geo::Pt@geo.shapes::~Pt()"),
    ("_ZW3geo2pfS_1Q@plt", "pf@geo(Q@geo)@plt"),
    ("_Z2foIJilEEDTfrplfp_EDpT_", "decltype (({parm#1}+...)) fo<int, long>(int, long)"),
    ("_Z2foIJilEEDTflplfp_EDpT_", "decltype ((...+{parm#1})) fo<int, long>(int, long)"),
    ("_Z2foIJilEEDTfLplLi1Efp_EDpT_", "decltype ((1+...+{parm#1})) fo<int, long>(int, long)"),
    ("_ZGIW3geoWP4part", "initializer for module geo:part"),
    ("_ZN4TaskawEv", "Task::operator co_await()"),
    ("_Z2coi.resume", "co(int) [clone .resume]"),
    ("_ZSt10_ConstructI1PJEEvPT_DpOT0_", "void std::_Construct<P>(P*)"),
    ("camlMy_lat__foo__bar$27_85", "My_lat.foo__bar'_85"),
    ("camlMy_lat___priv_165", "My_lat._priv_165"),
    ("camlStdlib__List__map_236", "Stdlib.List.map_236"),
    ("camlDune__exe__Main__entry", "Dune.exe.Main.entry"),
    ("camlStdlib__Bytes.$2b$2b_316", "Stdlib.Bytes.++_316"),
    ("_D3app4core__T1STiVii3ZQj3getMxFNaNbNiNfZi", "app.core.S!(int, 3).S.get() const"),
    (
        "_D3app4core__T2tvVAyaa2_6869Vde0CP1S_DmainZQBdFNaNbNiNfAiXv",
        "app.core.tv!(\"hi\", 0x0.Cp1, D main).tv(int[]...)",
    ),
    (
        "_D3std4json9JSONValue6objectMFNaNbNdNiNeNkMHAyaSQBuQBtQBrZQp",
        "std.json.JSONValue.object(return scope std.json.JSONValue[immutable(char)[]])",
    ),
    ("__heat_eq.impl_MOD_priv.constprop.0", "heat_eq::impl::priv.constprop.0"),
    ("_QMheat_eqPstep", "heat_eq::step"),
    ("_QMheat_eqSimplFstepPinner", "heat_eq::impl::step::inner"),
];

#[test]
fn each_scheme() {
    let shown = KNOWN.map(|(symbol, name)| (demangle(symbol), name));
    let wrong = Vec::from_iter(shown.iter().filter(|(shown, name)| shown != name));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn c_names_that_resemble_them_are_left_alone() {
    let names = "caml_alloc_2 camlFoo camlFoo__bar camlidl__free_1 camlMain.cold camlMain.part.0 _DYNAMIC \
                 _D3foo _D2dx _Dmainly _Draw _ZERO _Z _Query _QP _QMulPI __MOD_x __A_MOD_b __a_MOD_B \
                 do_MOD_exp bn_mp_add_ é _Dé _Z1é";
    for name in names.split(' ') {
        assert_eq!(demangle(name), name);
    }
}

#[test]
fn intels_fortran_is_known_by_the_mark_of_its_module() {
    let table = SymbolTable::from_functions([(0, 8, "heat._")]);
    assert_eq!(table.demangle("heat_mp_step_"), "heat::step");
    assert_eq!(table.demangle("bn_mp_add_"), "bn_mp_add_");
}

/// Compiles `source` into `unit.o`, links that, and gives the names of its functions.
fn compiled(file: &str, source: &str, command: &str) -> Vec<String> {
    let directory = directory();
    fs::write(directory.path().join(file), source).expect("the source can be written");
    let link = "cc -static -nostdlib -Wl,-e,0,--unresolved-symbols=ignore-all unit.o -o unit";
    shell(directory.path(), &format!("{command} -c {file}; {link}"));
    table(&directory.path().join("unit")).iter().map(|it| demangle(it.name).into()).collect()
}

#[track_caller]
fn assert_one_begins(names: &[String], start: &str) {
    assert!(names.iter().any(|name| name.starts_with(start)), "no {start} in {names:?}");
}

#[test]
fn what_gxx_makes_of_a_module() {
    need!(program("g++"));
    let source = "export module shapes;
                  export struct Box { int area(Box *) const; };
                  int Box::area(Box *) const { return 1; }";
    let names = compiled("unit.cc", source, "g++ -std=c++20 -fmodules-ts");
    assert_one_begins(&names, "Box@shapes::area(Box@shapes*) const");
}

#[test]
fn what_ocamlopt_makes() {
    need!(program("ocamlopt"));
    let names = compiled("unit.ml", "let ( <+> ) a b = a + b", "ocamlopt");
    assert_one_begins(&names, "Unit.<+>_");
}

#[test]
fn what_gdc_makes() {
    need!(program("gdc"));
    let source =
        "module app.grid; struct Cell(T) { void mix(ref Cell other, T[4] by) {} } Cell!long one;";
    let names = compiled("unit.d", source, "gdc -fno-druntime");
    assert_one_begins(
        &names,
        "app.grid.Cell!(long).Cell.mix(ref app.grid.Cell!(long).Cell, long[4])",
    );
}

#[test]
fn what_gfortran_makes() {
    need!(program("gfortran"));
    let source = "module Heat\ncontains\nsubroutine Step\nend subroutine\nend module\n";
    assert_eq!(compiled("unit.f90", source, "gfortran"), ["heat::step"]);
}

#[test]
fn nesting_and_back_references_are_bounded() {
    let doubling = (0..35).map(|at| char::from_digit(at, 36).unwrap().to_ascii_uppercase());
    let doubling: String = doubling.map(|at| format!("PFS{at}_S{at}_E")).collect();
    for symbol in [
        format!("_Z1fITyiEv{}i", "P".repeat(10_000)),
        format!("_Z1fITyiQ{}Lb0EEvv", "nt".repeat(10_000)),
        format!("_Z1fITyiEvPiPi{}", "PFS1_S1_E".to_owned() + &doubling.repeat(40)),
        "_Z1fITyT_EvT_".into(),
        format!("_D1aF{}iZv", "A".repeat(10_000)),
        format!("_D1aF{}iZv", "S1aF".repeat(1000)),
        "_D1aFAQbZv".into(),
        "_D1aFB4000000000iZv".into(),
    ] {
        assert_eq!(demangle(&symbol), symbol);
    }
}

proptest! {
    #![proptest_config(seeded(20_000))]

    /// Pieces of known names take the place of others, so that most mutants get far.
    #[test]
    fn mutation(
        (symbol, _) in select(&KNOWN[..]),
        edits in prop::collection::vec((any::<[Index; 2]>(), 0..4_usize, 0..9_usize, select(&KNOWN[..]), any::<u8>()), 1..4),
    ) {
        let mut bytes = symbol.as_bytes().to_vec();
        for ([at, from], cut, length, (donor, _), byte) in edits {
            let at = at.index(bytes.len() + 1);
            let piece = donor.bytes().skip(from.index(donor.len())).take(length);
            bytes.splice(at..bytes.len().min(at + cut), piece.chain((length == 1).then_some(byte)));
        }
        prop_assert!(demangle(&String::from_utf8_lossy(&bytes)).len() < 17 << 10);
    }
}
