//! What a cgroup's path says about its systemd unit, its container and its Kubernetes pod.

const UNIT_SUFFIXES: [&str; 5] = [".service", ".scope", ".socket", ".mount", ".swap"];
const ID_LENGTH: usize = 64;
const SHORT_ID_LENGTH: usize = 12;
/// That of a static pod, which has no dashes.
const SHORTEST_POD_ID: usize = 32;

/// The innermost unit, so that a user's services are told apart from their manager.
pub(crate) fn unit_of(cgroup: &str) -> Option<&str> {
    cgroup.rsplit('/').find(|part| UNIT_SUFFIXES.iter().any(|suffix| part.ends_with(suffix)))
}

/// A container's ID (Docker, containerd, CRI-O, Podman) or name (LXC, systemd-nspawn).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container<'a> {
    Id(&'a str),
    Name(&'a str),
}

impl<'a> Container<'a> {
    /// As the container's own tools list it.
    pub(crate) fn short(self) -> &'a str {
        match self {
            Self::Id(id) => &id[..SHORT_ID_LENGTH],
            Self::Name(name) => name,
        }
    }
}

/// The innermost container.
pub(crate) fn container_of(cgroup: &str) -> Option<Container<'_>> {
    let parts: Vec<&str> = cgroup.split('/').collect();
    parts.windows(2).rev().find_map(|pair| {
        let (parent, part) = (pair[0], pair[1]);
        let scope = part.strip_suffix(".scope");
        let id = scope.unwrap_or(part).rsplit(['-', ':']).next()?;
        let is_id = id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        // conmon watches a container from outside it.
        if is_id && !part.contains("conmon") {
            return Some(Container::Id(id));
        }
        let machine = scope.and_then(|scope| scope.strip_prefix("machine-"));
        let nspawn = || part.strip_prefix("systemd-nspawn@")?.strip_suffix(".service");
        let lxc = || part.strip_prefix("lxc.payload.").or((parent == "lxc").then_some(part));
        machine
            .filter(|name| !name.starts_with("qemu"))
            .or_else(nspawn)
            .or_else(lxc)
            .map(Container::Name)
    })
}

/// The pod's UID, as `kubectl` prints it. A cgroup does not have its name.
pub(crate) fn pod_of(cgroup: &str) -> Option<String> {
    let mut parts = cgroup.split(['/', ':']).skip_while(|part| !part.contains("kubepods"));
    parts.find_map(|part| {
        let (_, id) = part.trim_end_matches(".slice").rsplit_once("pod")?;
        let is_id = id.len() >= SHORTEST_POD_ID
            && id.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-_".contains(&byte));
        // In the name of a slice, a dash would begin another level.
        is_id.then(|| id.replace('_', "-"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_unit_counts() {
        assert_eq!(unit_of("/system.slice/nginx.service/workers"), Some("nginx.service"));
        assert_eq!(unit_of("/user.slice/user@0.service/app.slice/a.scope"), Some("a.scope"));
        assert_eq!(unit_of("/user.slice"), None);
    }

    #[test]
    fn pods_are_found_under_both_drivers() {
        let id = "0f3c9a52-7d41-4b6e-9c1a-5e2d8b7f6a10";
        let slice = format!("kubepods-burstable-pod{}.slice", id.replace('-', "_"));
        for path in [
            format!("/kubepods/burstable/pod{id}/abc"),
            format!("/kubepods.slice/kubepods-burstable.slice/{slice}/cri-containerd-abc.scope"),
            format!("/kubelet.slice/kubelet-kubepods.slice/kubelet-{slice}/crio-abc.scope"),
            format!("/system.slice/containerd.service/{slice}:cri-containerd:abc"),
        ] {
            assert_eq!(pod_of(&path).as_deref(), Some(id), "{path}");
        }
        assert_eq!(pod_of("/kubepods.slice/kubepods-burstable.slice"), None);
        assert_eq!(pod_of(&format!("/machine.slice/libpod-{}.scope", "ab".repeat(32))), None);
    }

    #[test]
    fn containers_are_found_under_every_common_driver() {
        let id = "0123456789abcdef".repeat(4);
        for path in [
            format!("/docker/{id}"),
            format!("/system.slice/docker-{id}.scope/init.scope"),
            format!("/kubepods/burstable/pod12-34/{id}"),
            format!("/kubepods.slice/kubepods-pod1.slice/cri-containerd-{id}.scope"),
            format!("/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:{id}"),
            format!("/machine.slice/libpod-{id}.scope/container"),
        ] {
            assert_eq!(container_of(&path).map(Container::short), Some("0123456789ab"), "{path}");
        }
        for path in ["/lxc/web", "/lxc.payload.web/init.scope", "/machine.slice/machine-web.scope"]
        {
            assert_eq!(container_of(path), Some(Container::Name("web")), "{path}");
        }
        assert_eq!(container_of(&format!("/machine.slice/libpod-conmon-{id}.scope")), None);
        assert_eq!(container_of("/system.slice/docker.service"), None);
    }
}
