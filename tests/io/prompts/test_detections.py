import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contourflow.errors import InputError
from contourflow.io.prompts.detections import DetectionFile

SIZE = (160, 96)
BOX = [10, 20, 30, 40]


@pytest.fixture
def read(tmp_path):
    def read(text, min_score=0.3):
        (tmp_path / "det.csv").write_text(text, encoding="utf-8")
        file = DetectionFile(tmp_path / "det.csv", min_score)
        assert file.any_within(0, SIZE)
        return file.on(0, 0.0, SIZE)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "frame,x1,y1,x2,y2\n1,11,21,41,61",
        "frame,x0,y0,x1,y1\n1,11,21,41,61",
        "frame,x1,y1,w,h\n1,11,21,30,40",
        "frame,width,height,xmin,ymin,xmax,ymax\n1,160,96,11,21,41,61",
        "frame,width,height,bbox_x,bbox_y,bbox_w,bbox_h\n1,160,96,11,21,30,40",
        "Frame;Top (px);Left (px);Bottom (px);Right (px)\n1;21;11;61;41",
        ",frame,x_center,y_center,width,height\n0,1,26,41,30,40",
        "frame,x1,y1,x2,y2\n0,11,21,41,61\n1,1,1,9,9",
        "# frame,x,y,w,h\n1 11 21 30 40",
        "frame,id,x,y,w,h,conf\n1,-1,11,21,30,40,1,-1,-1,-1",
        "frame,x,y,w,h\n1,11,21,30,40\nframe,x,y,w,h\n2,1,1,9,9",
    ],
)
def test_every_form_of_a_box(read, text):
    assert read(text).boxes.tolist() == [BOX]


@pytest.mark.parametrize(
    ("name", "high", "low"),
    [
        ("prob", "0.9", "0.2"),
        ("Probability", "0.9", "0.2"),
        ("det_conf", "0.9", "0.2"),
        ("score", "90", "20"),
        ("score", "90%", "0.5 %"),
        ("confidence (%)", "90", "0.5"),
    ],
)
def test_scores_become_fractions(read, name, high, low):
    found = read(f"frame,x,y,w,h,{name}\n1,11,21,30,40,{high}\n1,99,21,30,40,{low}")

    assert (found.boxes.tolist(), found.scores.tolist()) == ([BOX], [0.9])


def test_a_threshold_may_be_on_the_files_own_scale(read):
    rows = "1,-1,11,21,30,40,{}\n1,-1,99,21,30,40,{}"

    assert read(rows.format(90, 40), min_score=50).scores.tolist() == [0.9]
    assert read(rows.format(2.5, -0.4)).boxes.tolist() == [BOX]


def test_a_column_that_may_be_the_score_is_named(read, caplog):
    read("frame,id,x,y,w,h,label\n1,1,11,21,30,40,car")
    assert not caplog.text
    read("frame,x,y,w,h,sureness\n1,11,21,30,40,0.1")
    assert "'sureness'" in caplog.text


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("frame,x,y,w,h,class,class_id\n1,11,21,30,40,person,0", "person"),
        ("frame,x,y,w,h,name,class\n1,11,21,30,40,person,0", "person"),
        ("name,frame,x,y,w,h,class\n0001.jpg,1,11,21,30,40,2", "2"),
        ("1 -1 11 21 30 40 0.9 traffic light", "traffic light"),
        ("1 -1 11 21 30 40 0.9 size 5 ball -1 -1", "size 5 ball"),
        ("frame label x y w h\n1 traffic light 11 21 30 40", "traffic light"),
        ("frame,label,x,y,w,h\n1,cat, black,11,21,30,40", "cat, black"),
        ("1,-1,11,21,30,40,0.9,cat; black", "cat; black"),
        ("1;-1;11;21;30;40;0.9;cat, black", "cat, black"),
        ("1,-1,11,21,30,40,0.9,car,north gate", "car"),
    ],
)
def test_labels_are_whole(read, text, label):
    found = read(text)

    assert (found.boxes.tolist(), found.labels) == ([BOX], (label,))


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.permutations(["frame", "x", "y", "w", "h", "score", "label"]),
    st.sampled_from(",;\t| "),
    st.text('a1 ,;|."é', max_size=8).map("a{}z".format),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, names, delimiter, label):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, names, delimiter=delimiter)
        writer.writeheader()
        writer.writerow(
            {"frame": 1, "x": 11, "y": 21, "w": 30, "h": 40, "score": 0.5, "label": label}
        )

    found = DetectionFile(path, 0.3).on(0, 0.0, SIZE)

    assert (found.boxes.tolist(), found.scores.tolist(), found.labels) == ([BOX], [0.5], (label,))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bild,links,oben,breite,höhe,wert\n1,11,21,30,40,90", "line 1: .*names no frame column"),
        ("frame,width,height,x,y,w,h\n1,160,96,11,21,30,40", "may be 'width' or 'w'"),
        ("frame,x1,y1,x2,y2\n1,51,21,30,40", "line 2: the box ends before it begins"),
        ("frame,x,y,w,h\n1,1,11,21,30,40", "line 2: 6 cells"),
        ("frame,class,x,y,w,h\n1,car,11,5,21,30,40", "line 2: 7 cells"),
        ("1,11,21,30,40,0.9", "may lack ids.*add one that names them"),
        ("1,11.5,21,30,40,90", "may lack ids"),
        ("1,-1,101,21,141,61,0.9", "seem to be x1,y1,x2,y2"),
        ('1,-1,"1,011",21,30,40', "1,011 is unclear"),
        ("1;-1;1.011;21;30;40", "1.011 is unclear"),
        ("frame,x,y,w,h\n#DIV/0!,11,21,30,40", "line 2: frame is '#DIV/0!'"),
        ("bild links oben breite höhe wert\n1 11 21 30 40 90", "names no frame column"),
        ('1,-1,11,21,30,40,1,"car\n2,-1,11,21,30,40,1,car', "line 1: a quotation mark"),
        ("frame,x,y,w,h", "holds no rows"),
    ],
)
def test_what_is_ambiguous_is_named(read, text, cause):
    with pytest.raises(InputError, match=rf"det\.csv: .*{cause}"):
        read(text)
