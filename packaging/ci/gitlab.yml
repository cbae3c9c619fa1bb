# Tests XDP programs in GitLab CI, without privileges. Add it to .gitlab-ci.yml.
#
# UNTRIED: this file has not run on GitLab. Its three commands are tested.
#
# Build packaging/Containerfile, push the image to your registry, and put its name in the CI variable
# XDPLANE_IMAGE. Adjust the folders, and give the oldest Linux that you deploy on.

xdp:
  image: $XDPLANE_IMAGE
  script:
    - for program in bpf/*.c; do xdplane check "$program" --linux 6.1 || exit; done
    - xdplane test specs --junit specs.xml
    - pytest --xdplane-linux 6.1 --xdplane-lcov lcov.info --junitxml pytest.xml
  artifacts:
    when: always
    paths: [lcov.info]
    reports:
      junit: [specs.xml, pytest.xml]
