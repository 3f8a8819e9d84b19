exports_files([
    "alerts.yml",
    "alerts_test.yml",
])
