# What a provisioned BareMetalHost holds beside the fields that the stand-in writes.
metadata:
  labels:
    cluster.x-k8s.io/cluster-name: cluster-zzzz
    topology.kubernetes.io/zone: hall-2
    example.com/rack: r17
    example.com/hardware-profile: general-purpose
  finalizers: [baremetalhost.metal3.io]
spec:
  architecture: x86_64
  automatedCleaningMode: metadata
  bmc: {address: "redfish-virtualmedia://192.0.2.200/redfish/v1/Systems/1", credentialsName: bmc-credentials}
  bootMACAddress: "00:00:5e:00:53:00"
  bootMode: UEFI
  image: &image
    url: http://images.example.com/ubuntu-24.04-kubernetes-v1.33.1.raw
    checksum: http://images.example.com/ubuntu-24.04-kubernetes-v1.33.1.raw.sha256sum
    checksumType: sha256
    format: raw
  metaData: {name: machine-metadata, namespace: site-yyyy}
  networkData: {name: machine-networkdata, namespace: site-yyyy}
  userData: {name: machine-userdata, namespace: site-yyyy}
  rootDeviceHints: {deviceName: /dev/sda}
status:
  errorCount: 0
  poweredOn: true
  lastUpdated: "2026-03-01T22:00:00Z"
  goodCredentials: &credentials
    credentials: {name: bmc-credentials, namespace: site-yyyy}
    credentialsVersion: "123456"
  triedCredentials: *credentials
  operationHistory:
    register: {start: "2026-03-01T21:00:00Z", end: "2026-03-01T21:01:00Z"}
    inspect: {start: "2026-03-01T21:01:00Z", end: "2026-03-01T21:12:00Z"}
  provisioning:
    ID: 00000000-0000-4000-8000-000000000000
    bootMode: UEFI
    image: *image
    rootDeviceHints: {deviceName: /dev/sda}
  hardware:
    hostname: server.example.com
    ramMebibytes: 393216
    systemVendor: {manufacturer: Example, productName: Rack Server 1U, serialNumber: "0000001"}
    firmware: {bios: {vendor: Example, version: 2.19.1, date: 06/04/2025}}
    cpu:
      arch: x86_64
      model: Example CPU with 24 cores at 3.00GHz
      count: 96
      clockMegahertz: 3000
      flags: [
        3dnowprefetch, abm, acpi, adx, aes, aperfmperf, apic, arat, arch_capabilities, arch_perfmon, art,
        avx, avx2, avx512_vnni, avx512bw, avx512cd, avx512dq, avx512f, avx512vl, bmi1, bmi2, bts, cat_l3,
        cdp_l3, clflush, clflushopt, clwb, cmov, constant_tsc, cpuid, cpuid_fault, cqm, cqm_llc,
        cqm_mbm_local, cqm_mbm_total, cqm_occup_llc, cx16, cx8, dca, de, ds_cpl, dtes64, dtherm, dts, epb,
        ept, ept_ad, erms, est, f16c, flexpriority, flush_l1d, fma, fpu, fsgsbase, fxsr, ht, ibpb, ibrs,
        ida, intel_pt, invpcid, lahf_lm, lm, mba, mca, mce, md_clear, mmx, monitor, movbe, mpx, msr, mtrr,
        nonstop_tsc, nopl, nx, ospke, pae, pat, pbe, pcid, pclmulqdq, pdcm, pdpe1gb, pebs, pge, pku, pln,
        pni, popcnt, pse, pse36, pts, rdrand, rdseed, rdtscp, rep_good, sdbg, sep, smap, smep, smx, ss,
        ssbd, sse, sse2, sse4_1, sse4_2, ssse3, stibp, syscall, tm, tm2, tsc, vme, vmx, vpid, x2apic,
        xsave, xsavec, xsaveopt, xsaves, xtopology, xtpr]
    nics:
      - {name: eno1, mac: "00:00:5e:00:53:00", ip: 192.0.2.10, model: 0x8086 0x1572, speedGbps: 25, pxe: true}
      - {name: eno2, mac: "00:00:5e:00:53:01", ip: 192.0.2.11, model: 0x8086 0x1572, speedGbps: 25, pxe: true}
      - {name: eno3, mac: "00:00:5e:00:53:02", ip: 192.0.2.12, model: 0x8086 0x1572, speedGbps: 25, pxe: true}
      - {name: eno4, mac: "00:00:5e:00:53:03", ip: 192.0.2.13, model: 0x8086 0x1572, speedGbps: 25, pxe: true}
    storage:
      - {name: /dev/sda, type: SSD, sizeBytes: 1920383410176, hctl: "0:0:0:0", vendor: ATA, model: Example SSD 1920,
         serialNumber: S0000000000000, wwn: "0x5000000000000000", wwnWithExtension: "0x5000000000000000",
         alternateNames: [/dev/sda, "/dev/disk/by-path/pci-0000:18:00.0-scsi-0:0:0:0"]}
      - {name: /dev/sdb, type: SSD, sizeBytes: 1920383410176, hctl: "0:0:1:0", vendor: ATA, model: Example SSD 1920,
         serialNumber: S0000000000001, wwn: "0x5000000000000001", wwnWithExtension: "0x5000000000000001",
         alternateNames: [/dev/sdb, "/dev/disk/by-path/pci-0000:18:00.0-scsi-0:0:1:0"]}
      - {name: /dev/sdc, type: SSD, sizeBytes: 1920383410176, hctl: "0:0:2:0", vendor: ATA, model: Example SSD 1920,
         serialNumber: S0000000000002, wwn: "0x5000000000000002", wwnWithExtension: "0x5000000000000002",
         alternateNames: [/dev/sdc, "/dev/disk/by-path/pci-0000:18:00.0-scsi-0:0:2:0"]}
      - {name: /dev/sdd, type: SSD, sizeBytes: 1920383410176, hctl: "0:0:3:0", vendor: ATA, model: Example SSD 1920,
         serialNumber: S0000000000003, wwn: "0x5000000000000003", wwnWithExtension: "0x5000000000000003",
         alternateNames: [/dev/sdd, "/dev/disk/by-path/pci-0000:18:00.0-scsi-0:0:3:0"]}
