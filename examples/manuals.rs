//! Writes every tool's man page and shell completions below a directory, laid out like
//! `/usr/share`: `cargo run --example manuals -- DIR`.

use std::path::PathBuf;
use std::{env, fs, io};

use clap::CommandFactory;
use clap_complete::Shell;

fn main() -> io::Result<()> {
    let share =
        env::args_os().nth(1).map(PathBuf::from).ok_or(io::Error::other("name a directory"))?;
    let tools = [
        opcontrol::check_perfevents::Args::command(),
        opcontrol::ocount::Args::command(),
        opcontrol::opcontrol::Args::command(),
        opcontrol::operf::Args::command(),
        opcontrol::ophelp::Args::command(),
        opreport::opannotate::Args::command(),
        opreport::oparchive::Args::command(),
        opreport::opgprof::Args::command(),
        opimport::Args::command(),
        opreport::opreport::Args::command(),
        oprofiled::Args::command(),
        opship::Args::command(),
    ];
    let create = |directory: &str, name: String| {
        fs::create_dir_all(share.join(directory))?;
        fs::File::create(share.join(directory).join(name))
    };
    for mut tool in tools {
        let name = tool.get_name().to_owned();
        let page = clap_mangen::Man::new(tool.clone())
            .source(concat!("oprofile-rs ", env!("CARGO_PKG_VERSION")));
        page.render(&mut create("man/man1", format!("{name}.1"))?)?;
        let scripts = [
            (Shell::Bash, "bash-completion/completions", name.clone()),
            (Shell::Zsh, "zsh/vendor-completions", format!("_{name}")),
            (Shell::Fish, "fish/vendor_completions.d", format!("{name}.fish")),
        ];
        for (shell, directory, file) in scripts {
            clap_complete::generate(shell, &mut tool, &name, &mut create(directory, file)?);
        }
    }
    Ok(())
}
