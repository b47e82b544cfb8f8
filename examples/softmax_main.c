#include <stdio.h>
#include "softmax.h"

int main(void) {
    static float x[2][1024], y[2][1024];
    x[1][5] = 7;
    int status = softmax_run(&x[0][0], &y[0][0], 2, NULL);
    if (status != 0) {
        fprintf(stderr, "%s\n", softmax_error(status));
        return 1;
    }
    printf("%.4f %.4f\n", y[0][5], y[1][5]);
    return 0;
}
