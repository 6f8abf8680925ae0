//! Compiles the BPF program's walks of runtimes' frames as native code too.

fn main() {
    println!("cargo::rerun-if-changed=bpf");
    cc::Build::new()
        .file("bpf/sleeper.c")
        .flag("-fno-strict-aliasing")
        .warnings(false)
        .compile("sleeper");
}
