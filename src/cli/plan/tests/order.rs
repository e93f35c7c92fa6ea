//! Domains, ranks and kept servers.

use super::*;

/// The example, with its four storage hosts in two racks, and a pool that may lose a rack.
fn racked(third_host: &str) -> [String; 2] {
    let place = |site: String, (host, more): (u8, &str)| {
        let rack = ["b", "a"][usize::from(host % 2)];
        let labels = format!("name: storage-0{host}, labels: {{role: storage");
        with(&site, &format!("{labels}}}"), &format!("{labels}, rack: {rack}}}{more}"))
    };
    let site = [(1, ""), (2, ""), (3, third_host), (4, "")].into_iter().fold(SITE.to_owned(), place);
    [site, by_rack()]
}

fn by_rack() -> String {
    let spec = json!({
        "rollout": {"strategy": {"rollingUpdate": {"maxUnavailable": 2}}},
        "template": {"spec": {"bootstrap": {"dataSecretName": "other"}}},
    });
    edit("MachineDeployment", json!({"metadata": {"annotations": {"capi-pacer.io/domain": "rack"}}, "spec": spec}))
}

fn storage(plan: &document::Plan) -> (Vec<&str>, Vec<&str>) {
    let lane = plan.lanes.iter().find(|lane| lane.name == "storage").unwrap();
    let hosts = lane.machines.iter().filter_map(|turn| turn.server.host.as_deref());
    (hosts.collect(), lane.domains.iter().map(|span| &*span.domain).collect())
}

#[test]
fn the_timeline_shows_the_racks() {
    let plan = plan(&racked("").each_ref().map(String::as_str));
    assert_eq!(storage(&plan), (vec!["storage-01", "storage-03", "storage-02", "storage-04"], vec!["a", "b"]));
    let page = page(&plan);
    let row = page.lines().find(|line| line.contains("in domain")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>(), ["in", "domain", "╵a", "╵b"]);
    assert!(svg::draw(&plan, &TimeZone::UTC).contains(">b</text>"));
}

#[test]
fn a_rank_brings_it_back_to_a_rack_and_a_keep_is_no_obstacle() {
    let annotated =
        |setting| plan(&racked(&format!(", annotations: {{capi-pacer.io/{setting}}}")).each_ref().map(String::as_str));
    assert_eq!(storage(&annotated("rank: '1'")).1, ["a", "b", "a"]);
    let kept = annotated("keep: forever");
    assert_eq!((storage(&kept).0.len(), failures(&kept)), (3, Vec::new()));
    assert!(page(&kept).contains("on storage-03"), "{}", page(&kept));
}

#[test]
fn a_host_with_no_label_fails_it_but_files_with_no_hosts_do_not() {
    let unlabelled = plan(&[SITE, &by_rack()]);
    assert!(page(&unlabelled).contains("storage-01") && unlabelled.paced.finish.is_none());
    assert_eq!(unlabelled.remedies, [], "taking the gate off is no remedy");

    let hostless = plan(&[SITE.split("apiVersion: v1\nkind: List").next().unwrap(), &by_rack()]);
    assert!(has_note(&hostless, "do not give the domains of storage"));
    assert_eq!((hostless.paced.most_down, failures(&hostless)), (1, Vec::new()));
}
