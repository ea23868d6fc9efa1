"""A pickle that was made before the package's modules moved."""

import base64
import pickle
import zlib

import kvproof
from kvproof.managers import Declaration, Group, Request

# The values below, and then a dict of every public class and function.
STORED = """
eNpNVF1v3EQUNYm93WySZqsiISQe+lh4qAStKlR4SPlOrCBo4bEazdqzGbNjjzszTrJIiADqR2AQQhmQkJD4MfwvwrneXa/9
5Hvumbkfc+49j//4dxC135Nw2786O6mN1tM7LNPViahcoSsb/PaHPesyvPlD+A7kYc1zZpV24fC/q6srP6oapdhE6WwW0shv
F1Uuzlju5rUIPikqd/ed4K/X2hZ0Ud9x/17wI7ppCcptP5ydrBjXpkpz9/Z9cKb1u2yqTcld8ANxr7w7rYLfIlQVZeHasFLw
3LJpYawLF374jUYANjvB/3bNjwVTfK4bOq+KSnATlrDTM4HqbqevpBtpnI7TfXB2ULSZr3zkeA6+KarjDovTIbDdU1SrTzs0
ehbaEtpkQnvn5ovgbz5thCmEZbUwbOleeGN4R2QyW3wrcGSc3kr3Ae4o7pDFGt5HuJHRtegxKSun6xk7LXIn20xvped0Ojd8
6rq0KFICODG8mrW0zTbyDfRIGCX4SdcI+ZofibJ2c2b0qQ0v/S6eOxf5yv8ST7kArDNFLgjZto4rwTKhFJk7TaVPKzAq3h4Y
NxVXxTEhmWwoAdyKvhVGZG4R5sLvlvyMlToXiilRhcMoiiO/R6B1ol5FP4rGfqsFoRobfk4g4PMlL+OZFGwyd8gJx6O4mfhx
J2yST6M4evAVnyixlnNiJYfc0tgniwLkA795ULkeAw2yrcjiUtPPlo8nhaMnaCYIcqMLAoFlukR8P3gkam16l8ROnEFZG3oG
ZRtBueZw4Pjr3fG6qAWpk0luKmFxTfwYxfdGzwgoySL0Ezwq9yNHtSxaCCTiftDOIVmwNzj3eyS9OZrIjWPwhc/90Iqn1GSL
/63VXJIxAKus8dfvXMkrzImhdfCRyBQ3nOjrnAbHRjc1RZTcJ5+S0at6hndGGVOsCKiyTW49QvINGlxbVGsMPa61Vu1PxUus
gQg94vLa4RXtmr1WQKyVU4nxQBf8mE/QacsstbRRaOtFh4kzkTUOcwtsYERj6W3G06IqLMgMFULqgHZl4fq3Rn4stcrZhPfy
jeRbcCRQUivhxHLlSLpDnvPaUYsQRNDCxF8zEWiA3JCbPvmYMOzA9Zal5w/y+0to4RNeqMbQvlu6g/yxxWlCkLj8TD67DPKh
/MDHB06UQZ7LF0Q4WjwM2RewkyMaHrJ+gTX8YqmlIL+Uv+L8gTwkUdpGOeL8BuiRfCzfk+/7ra+xsTPMch7kT/J3nN5Beih8
JiBDvNtel/gSkZcg7S5IS32E3qytIPknaNcXtJW2Q29cOkz+BeJoQaRxx+UdqbXl3xQQCBbVapLlA/nPZWiehzv/A9I9tQw=
"""


def test_an_old_pickle_loads():
    values, names = pickle.loads(zlib.decompress(base64.b64decode(STORED)))
    assert values == [
        kvproof.Conventions(pad_slot=-2),
        kvproof.Table(4, kvproof.Int(0, 9, bits=16)),
        kvproof.Report("ok"),
        kvproof.Step([1], [0], [[2]], None, None, None, None),
        Declaration([Group("full", 4)], forks=True),
    ]
    assert len(names) == 19
    assert names == {name: getattr(kvproof, name) for name in names}


def test_a_request_that_was_pickled_before_images_has_none():
    old = Request(1, 2)
    del old.images
    assert pickle.loads(pickle.dumps(old)).images == []
