//! Sets up linking, and has `#[napi]` leave its type descriptions in `OUT_DIR`, where `build.mjs` finds them.

fn main() {
    napi_build::setup();
    let out_dir = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    println!("cargo::rustc-env=NAPI_TYPE_DEF_TMP_FOLDER={out_dir}");
}
