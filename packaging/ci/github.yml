# Tests XDP programs in GitHub Actions, without privileges. Copy it to .github/workflows/xdp.yml.
#
# UNTRIED: this file has not run on GitHub. Its three commands are tested.
#
# Build packaging/Containerfile, push the image to your registry, and put its name in the repository
# variable XDPLANE_IMAGE. Adjust the folders, and give the oldest Linux that you deploy on.

name: XDP
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: ${{ vars.XDPLANE_IMAGE }}
    steps:
      - uses: actions/checkout@v4
      - run: for program in bpf/*.c; do xdplane check "$program" --linux 6.1 || exit; done
      - run: xdplane test specs --junit specs.xml
      - run: pytest --xdplane-linux 6.1 --xdplane-lcov lcov.info --junitxml pytest.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: |
            specs.xml
            pytest.xml
            lcov.info
