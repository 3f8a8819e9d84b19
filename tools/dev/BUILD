py_test(
    name = "report_test",
    size = "small",
    srcs = [
        "report.py",
        "report_test.py",
    ],
)
