"""What a GPU is called. HIP takes its name from the image's libdrm, and an old one says AMD Radeon Graphics."""

# As libdrm's amdgpu.ids has them. A Radeon's id does not tell its model without the board's revision.
_BY_PCI_ID = {
    "1002:66a1": "AMD Instinct MI60 / MI50",
    "1002:738c": "AMD Instinct MI100",
    "1002:7408": "AMD Instinct MI250X",
    "1002:740c": "AMD Instinct MI250X / MI250",
    "1002:740f": "AMD Instinct MI210",
    "1002:74a0": "AMD Instinct MI300A",
    "1002:74a1": "AMD Instinct MI300X",
    "1002:74a2": "AMD Instinct MI308X",
    "1002:74a5": "AMD Instinct MI325X",
    "1002:74a8": "AMD Instinct MI308X HF",
    "1002:74a9": "AMD Instinct MI300X HF",
    "1002:74b5": "AMD Instinct MI300X VF",
    "1002:74b6": "AMD Instinct MI308X",
    "1002:74b9": "AMD Instinct MI325X VF",  # which libdrm lacks
    "1002:74bd": "AMD Instinct MI300X HF",
    "1002:75a0": "AMD Instinct MI350X",
    "1002:75a3": "AMD Instinct MI355X",
    "1002:75b0": "AMD Instinct MI350X VF",
    "1002:75b3": "AMD Instinct MI355X VF",
}


def model_of(pci_id: str | None) -> str | None:
    return _BY_PCI_ID.get(pci_id or "")
