//! Records are most of our heap, and too short to compress by themselves. So each is compressed against what it
//! is likely to repeat: Cluster API's words, its own name, and the first record of its sort, which has the site's labels.

use std::sync::OnceLock;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

const WORDS: &[u8] =
    b"infrastructure.cluster.x-k8s.io/node-reuse topology.kubernetes.io/zone capi-pacer.io/enabled true \
    topology.cluster.x-k8s.io/owned topology.cluster.x-k8s.io/deployment-name cluster.x-k8s.io/control-plane-name \
    cluster.x-k8s.io/cluster-name cluster.x-k8s.io/set-name machine-template-hash bootstrap.cluster.x-k8s.io \
    KubeadmConfigTemplate Metal3MachineTemplate NotRolling No rollout is pending or under way. NotStalled";
const LONGEST_SAMPLE: usize = 1024;

/// Set once and never changed, so equal records always have equal bytes.
static SAMPLES: [OnceLock<Box<[u8]>>; 16] = [const { OnceLock::new() }; 16];

/// Records of one `sort`, which is below 16, are alike.
pub fn compress(record: &[u8], sort: u8, key: &[u8]) -> Vec<u8> {
    let sample = SAMPLES[usize::from(sort)].get_or_init(|| record[..record.len().min(LONGEST_SAMPLE)].into());
    [vec![sort], compress_prepend_size_with_dict(record, &[WORDS, sample, key].concat())].concat()
}

pub fn decompress(packed: &[u8], key: &[u8]) -> Option<Vec<u8>> {
    let (sort, rest) = packed.split_first()?;
    let sample = SAMPLES.get(usize::from(*sort))?.get()?;
    decompress_size_prepended_with_dict(rest, &[WORDS, sample, key].concat()).ok()
}
