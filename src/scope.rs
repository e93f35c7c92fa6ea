//! Which pools are this manager's, by `--namespace` and `--watch-filter`.

pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub watch_filter: Option<String>,
}

impl Scope {
    /// The webhook sees only a MachineSet, so the planner too goes by the label on the sets.
    pub fn includes(&self, namespace: &str, watch_filter_label: Option<&str>) -> bool {
        self.namespace.as_deref().is_none_or(|ours| ours == namespace)
            && self.watch_filter.as_deref().is_none_or(|ours| Some(ours) == watch_filter_label)
    }
}
